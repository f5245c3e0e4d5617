// Amplitudes of the transform of a sum of frames. Cameras' sides have large prime factors, at which cuFFT is slow.
//
// A block transforms one line in shared memory. The first kernel sums a group of (frame, y, x) frames of PIXEL and
// transforms the rows. The second transforms the columns and adds their amplitudes to a (kx, ky) total.
// `halfway` is (pair of rows, kx): the coefficient of the upper row, then that of the lower.

#include "fourier.cuh"

#ifndef ROWS
#define ROWS 3838
#define ROWS_PRIME 101  // The side's one prime factor above LARGEST_RADIX, or 1.
#define ROWS_SHARE 10   // Output pairs that a thread makes in that factor's pass; even.
#define COLUMNS 3710
#define COLUMNS_PRIME 53
#define COLUMNS_SHARE 10
#endif

constexpr int ROW_PAIRS = (ROWS + 1) / 2, HALF = COLUMNS / 2 + 1;

template <int LENGTH, int PRIME, int SHARE> struct Line : Lines<LENGTH, 1> {
    static constexpr int STRIDE = LENGTH / PRIME, SHARES = (PRIME / 2 + SHARE) / SHARE;

    __device__ __forceinline__ float2& operator[](int index) { return this->points[index][0]; }

    // Stockham's first pass as a matrix product. `roots` is (j - 1, k): exp(-2 pi i j k / PRIME), for j up to
    // PRIME / 2 and k below SHARES * SHARE.
    __device__ __forceinline__ void prime_pass(const float4* __restrict__ roots) {
        static_assert(STRIDE * SHARES <= FOURIER_THREADS && SHARE % 2 == 0, "a thread takes one even share");
        Line& line = *this;
        __syncthreads();
        for (unsigned i = threadIdx.x; i < PRIME / 2 * STRIDE; i += FOURIER_THREADS)
            to_sum_and_difference(line[STRIDE + i], line[(PRIME - 1 - i / STRIDE) * STRIDE + i % STRIDE]);
        __syncthreads();
        int first = threadIdx.x % STRIDE, lowest = threadIdx.x / STRIDE * SHARE;
        OutputPair pairs[SHARE];
        if (threadIdx.x < STRIDE * SHARES) {
#pragma unroll
            for (int k = 0; k < SHARE; k++) pairs[k] = {line[first], make_float2(0, 0)};
            roots += lowest / 2;
#pragma unroll 2
            for (int j = 1; j <= PRIME / 2; j++, roots += SHARES * SHARE / 2) {
                float2 sum = line[j * STRIDE + first], difference = line[(PRIME - j) * STRIDE + first];
#pragma unroll
                for (int k = 0; k < SHARE; k += 2) {
                    float4 two = __ldg(roots + k / 2);
                    pairs[k].add(sum, difference, two.x, two.y);
                    pairs[k + 1].add(sum, difference, two.z, two.w);
                }
            }
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < SHARE; k++) {
            if (lowest + k > PRIME / 2) continue;
            line[first * PRIME + lowest + k] = pairs[k].low();
            if (lowest + k > 0) line[(first + 1) * PRIME - lowest - k] = pairs[k].high();
        }
    }

    __device__ __forceinline__ void transform_whole(const float4* __restrict__ roots) {
        if constexpr (PRIME > 1) prime_pass(roots);
        this->template transform<PRIME>();
    }
};

// A block takes two rows, as the real and the imaginary part of one line.
extern "C" __global__ void __launch_bounds__(FOURIER_THREADS, 3)
    transform_summed_rows(const PIXEL* __restrict__ frames, int count, const float* __restrict__ gain,
                          const float4* __restrict__ roots, float4* __restrict__ halfway) {
    __shared__ Line<COLUMNS, COLUMNS_PRIME, COLUMNS_SHARE> line;
    constexpr int ROUNDS = (COLUMNS + FOURIER_THREADS - 1) / FOURIER_THREADS;
    int upper = 2 * blockIdx.x * COLUMNS, lower = min(2 * (int)blockIdx.x + 1, ROWS - 1) * COLUMNS;
    auto column = [](int round) {
        int x = round * FOURIER_THREADS + threadIdx.x;
        return round < ROUNDS - 1 ? x : min(x, COLUMNS - 1);
    };
    float2 sums[ROUNDS] = {};
#pragma unroll 1
    for (int t = 0; t < count; t++, frames += ROWS * COLUMNS)
#pragma unroll
        for (int round = 0; round < ROUNDS; round++) {
            sums[round].x += (float)(frames + upper)[column(round)];
            sums[round].y += (float)(frames + lower)[column(round)];
        }
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
        int x = column(round);
        line[x] = make_float2(sums[round].x * (gain + upper)[x], sums[round].y * (gain + lower)[x]);
    }
    line.transform_whole(roots);
    for (int k = threadIdx.x; k < HALF; k += FOURIER_THREADS) {
        float2 a = line[k], b = line[k ? COLUMNS - k : 0];
        halfway[blockIdx.x * HALF + k] = make_float4((a.x + b.x) / 2, (a.y - b.y) / 2, (a.y + b.y) / 2, (b.x - a.x) / 2);
    }
}

// A block takes the column kx = blockIdx.x, and keeps the lowest `kept` of its frequencies.
extern "C" __global__ void __launch_bounds__(FOURIER_THREADS, 3)
    add_column_amplitudes(const float4* __restrict__ halfway, const float4* __restrict__ roots, int kept, float scale,
                          float* __restrict__ total) {
    __shared__ Line<ROWS, ROWS_PRIME, ROWS_SHARE> line;
#pragma unroll
    for (int done = 0; done < ROW_PAIRS; done += FOURIER_THREADS) {
        int pair = min(done + (int)threadIdx.x, ROW_PAIRS - 1);
        float4 both = halfway[pair * HALF + blockIdx.x];
        line[2 * pair] = make_float2(both.x, both.y);
        if (2 * pair + 1 < ROWS) line[2 * pair + 1] = make_float2(both.z, both.w);
    }
    line.transform_whole(roots);
    total += blockIdx.x * kept;
#pragma unroll 8
    for (int y = threadIdx.x; y < kept; y += FOURIER_THREADS) {
        int ky = signed_index(y, kept);
        total[y] += amplitude(line[ky < 0 ? ky + ROWS : ky], scale);
    }
}
