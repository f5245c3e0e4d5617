// Amplitudes of the transform of a sum of frames. Cameras' sides have large prime factors, at which cuFFT is slow.
//
// A block transforms one line in shared memory. The first kernel sums FRAMES (frame, y, x) frames of PIXEL and
// transforms the rows. The second transforms the columns and adds their amplitudes to a (kx, ky) total.
// `halfway` holds, for a pair of rows and a kx, the coefficient of the upper row and then that of the lower.
//
// A side that is too long for shared memory has two FOLDS. Its halves are then added, and one block makes the even
// frequencies; or they are subtracted, and the next block makes the odd ones.

#include "fourier.cuh"

#ifndef ROWS
#define FRAMES 3
#define ROWS 3838
#define ROWS_FOLDS 1
#define ROWS_THREADS 256  // Of a block that transforms a line of this length.
#define ROWS_PRIME 101    // The side's one prime factor above LARGEST_RADIX, or 1.
#define ROWS_GENERATOR 2  // A number whose powers, modulo that prime, take every value but 0.
#define ROWS_SHARE 9      // Output pairs that a thread makes in that factor's pass.
#define COLUMNS 7420
#define COLUMNS_FOLDS 2
#define COLUMNS_THREADS 256
#define COLUMNS_PRIME 53
#define COLUMNS_GENERATOR 2
#define COLUMNS_SHARE 9
#endif

constexpr int ROW_PAIRS = (ROWS + 1) / 2, FOLDED_ROWS = ROWS / ROWS_FOLDS, FOLDED_COLUMNS = COLUMNS / COLUMNS_FOLDS;

// Two kx of one block lie together, so that the rows' stores fill whole sectors of memory.
__device__ inline unsigned halfway_place(unsigned pair, unsigned kx) {
    unsigned own = kx / COLUMNS_FOLDS;
    return ((own / 2 * COLUMNS_FOLDS + kx % COLUMNS_FOLDS) * ROW_PAIRS + pair) * 2 + own % 2;
}

// A point of the line that gives the even or the odd frequencies, from points `index` of both halves of a side.
template <int SIDE> __device__ __forceinline__ float2 folded(float2 first, float2 second, int index, bool is_odd) {
    to_sum_and_difference(first, second);
    return is_odd ? multiply(second, turn(index * (1.0f / SIDE))) : first;
}

template <int LENGTH, int THREADS, int PRIME, int GENERATOR, int SHARE>
struct Line : Lines<LENGTH, 1, THREADS, LENGTH, PRIME> {
    static constexpr int STRIDE = LENGTH / PRIME, PAIRS = PRIME / 2, SHARES = (PAIRS + SHARE - 1) / SHARE;
    static constexpr int POWERS = PAIRS + SHARES * SHARE;
    float2 roots[POWERS + 1];  // exp(-2 pi i GENERATOR^n / PRIME)

    __device__ __forceinline__ float2& operator[](int index) { return this->points[index][0]; }

    // Stockham's first pass, as a matrix product. With inputs and outputs in the order of the generator's powers, the
    // root for input j and output k depends only on j + k (Rader 1968, Proc. IEEE 56, 1107). So a thread needs just
    // one new root for each input. `powers` lists them modulo PRIME.
    __device__ __forceinline__ void prime_pass(const int* __restrict__ powers) {
        static_assert(STRIDE * SHARES <= THREADS && POWERS <= THREADS, "a thread takes one share, and makes one root");
        Line& line = *this;
        if (threadIdx.x < POWERS) roots[threadIdx.x] = turn(powers[threadIdx.x] * (1.0f / PRIME));
        __syncthreads();
        const int first = threadIdx.x % STRIDE, lowest = threadIdx.x / STRIDE * SHARE;
        OutputPair pairs[SHARE];
        float2 total = line[first], recent[SHARE];
        if (lowest < PAIRS) {
#pragma unroll
            for (int k = 0; k < SHARE; k++) pairs[k] = {total, make_float2(0, 0)}, recent[k] = roots[lowest + k];
#pragma unroll
            for (int j = 0, input = 1; j < PAIRS; j++, input = input * GENERATOR % PRIME) {
                float2 sum = line[input * STRIDE + first], difference = line[(PRIME - input) * STRIDE + first];
                to_sum_and_difference(sum, difference);
                total = make_float2(total.x + sum.x, total.y + sum.y);
#pragma unroll
                for (int k = 0; k < SHARE; k++)
                    pairs[k].add(sum, difference, recent[(j + k) % SHARE].x, recent[(j + k) % SHARE].y);
                recent[j % SHARE] = roots[lowest + j + SHARE];
            }
        }
        __syncthreads();
        if (lowest >= PAIRS) return;
        if (lowest == 0) line[first * PRIME] = total;
        unsigned output = powers[lowest];
#pragma unroll
        for (int k = 0; k < SHARE; k++, output = output * GENERATOR % PRIME) {
            if (lowest + k >= PAIRS) break;
            line[first * PRIME + output] = pairs[k].low();
            line[(first + 1) * PRIME - output] = pairs[k].high();
        }
    }

    __device__ __forceinline__ void transform_whole(const int* __restrict__ powers) {
        if constexpr (PRIME > 1) prime_pass(powers);
        this->transform();
    }
};

constexpr int RUN = run_of(FOLDED_COLUMNS);

// The sum of the frames, times the gain, in a run of pixels: of one row as real parts, and of another as imaginary.
__device__ __forceinline__ void sum_runs(const PIXEL* __restrict__ frames, const float* __restrict__ gain, int to_lower,
                                         float2 (&points)[RUN]) {
#pragma unroll
    for (int row = 0; row < 2; row++, frames += to_lower, gain += to_lower) {
        decltype(frames[0] + 0) sums[RUN] = {};
        const Run<float, RUN> gains = *(const Run<float, RUN>*)gain;
#pragma unroll 4
        for (Index t = 0; t < FRAMES; t++) {
            const Run<PIXEL, RUN> run = *(const Run<PIXEL, RUN>*)(frames + t * ROWS * COLUMNS);
#pragma unroll
            for (int i = 0; i < RUN; i++) sums[i] += run.value[i];
        }
#pragma unroll
        for (int i = 0; i < RUN; i++) (row ? points[i].y : points[i].x) = (float)sums[i] * gains.value[i];
    }
}

// A block takes one fold of two rows, and keeps the frequencies below `kept`.
extern "C" __global__ void __launch_bounds__(COLUMNS_THREADS, 512 / COLUMNS_THREADS)
    transform_summed_rows(const PIXEL* __restrict__ frames, const float* __restrict__ gain,
                          const int* __restrict__ powers, int kept, float4* __restrict__ halfway) {
    __shared__ Line<FOLDED_COLUMNS, COLUMNS_THREADS, COLUMNS_PRIME, COLUMNS_GENERATOR, COLUMNS_SHARE> line;
    const int pair = blockIdx.x / COLUMNS_FOLDS, fold = blockIdx.x % COLUMNS_FOLDS;
    const int to_lower = ROWS % 2 && pair == ROWS / 2 ? 0 : COLUMNS;
    frames += 2 * pair * COLUMNS, gain += 2 * pair * COLUMNS;
#pragma unroll
    for (int done = 0; done < FOLDED_COLUMNS; done += RUN * COLUMNS_THREADS) {
        int x = done + RUN * threadIdx.x;
        if (done + RUN * COLUMNS_THREADS > FOLDED_COLUMNS) x = min(x, FOLDED_COLUMNS - RUN);
        float2 first[RUN], second[RUN];
        sum_runs(frames + x, gain + x, to_lower, first);
        if constexpr (COLUMNS_FOLDS > 1) sum_runs(frames + x + FOLDED_COLUMNS, gain + x + FOLDED_COLUMNS, to_lower, second);
#pragma unroll
        for (int i = 0; i < RUN; i++)
            line[x + i] = COLUMNS_FOLDS > 1 ? folded<COLUMNS>(first[i], second[i], x + i, fold) : first[i];
    }
    line.transform_whole(powers);
#pragma unroll 4
    for (unsigned kx = threadIdx.x * COLUMNS_FOLDS + fold; kx < kept; kx += COLUMNS_THREADS * COLUMNS_FOLDS) {
        float2 a = line[kx / COLUMNS_FOLDS], b = line[kx ? (COLUMNS - kx) / COLUMNS_FOLDS : 0];
        halfway[halfway_place(pair, kx)] = make_float4((a.x + b.x) / 2, (a.y - b.y) / 2, (a.y + b.y) / 2, (b.x - a.x) / 2);
    }
}

// A block takes one fold of one column, and keeps the lowest `kept` of its frequencies.
extern "C" __global__ void __launch_bounds__(ROWS_THREADS, 768 / ROWS_THREADS)
    add_column_amplitudes(const float4* __restrict__ halfway, const int* __restrict__ powers, int kept, float scale,
                          float* __restrict__ total) {
    __shared__ Line<FOLDED_ROWS, ROWS_THREADS, ROWS_PRIME, ROWS_GENERATOR, ROWS_SHARE> line;
    constexpr int PAIRS = ROW_PAIRS / ROWS_FOLDS;
    const int kx = blockIdx.x / ROWS_FOLDS, fold = blockIdx.x % ROWS_FOLDS;
#pragma unroll
    for (int done = 0; done < PAIRS; done += ROWS_THREADS) {
        int pair = done + threadIdx.x;
        if (done + ROWS_THREADS > PAIRS) pair = min(pair, PAIRS - 1);
        const float4 first = halfway[halfway_place(pair, kx)];
        float2 upper = make_float2(first.x, first.y), lower = make_float2(first.z, first.w);
        if constexpr (ROWS_FOLDS > 1) {
            const float4 second = halfway[halfway_place(pair + PAIRS, kx)];
            upper = folded<ROWS>(upper, make_float2(second.x, second.y), 2 * pair, fold);
            lower = folded<ROWS>(lower, make_float2(second.z, second.w), 2 * pair + 1, fold);
        }
        line[2 * pair] = upper;
        if (ROWS % 2 == 0 || 2 * pair + 1 < ROWS) line[2 * pair + 1] = lower;
    }
    line.transform_whole(powers);
    total += (Index)kx * kept;
    for (int y = threadIdx.x; y < kept; y += ROWS_THREADS) {
        const int ky = signed_index(y, kept);
        const unsigned index = ky < 0 ? ky + ROWS : ky;
        // Unlike +=, this waits for no load.
        if (index % ROWS_FOLDS == fold) atomicAdd(total + y, amplitude(line[index / ROWS_FOLDS], scale));
    }
}
