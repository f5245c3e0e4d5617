// The likelihood of the shifts of tiles. Their spectra are (frame, tile, 2, coefficient):
// real parts, then imaginary parts. Shifts are (frame, tile), in tile widths and heights.

#include "motion.cuh"

// A thread totals one coefficient of one tile (blockIdx.y) over the frames. `out` is (2, tile, coefficient).
extern "C" __global__ void unaligned_powers(const float* __restrict__ spectra, int count, int size,
                                            float* __restrict__ out) {
    int k = thread_index();
    if (k >= size) return;
    float real = 0, imaginary = 0, squares = 0;
#pragma unroll 4
    for (int t = 0; t < count; t++) {
        const float* at = spectra + ((Index)t * gridDim.y + blockIdx.y) * 2 * size + k;
        real += at[0];
        imaginary += at[size];
        squares += at[0] * at[0] + at[size] * at[size];
    }
    out[(Index)blockIdx.y * size + k] = squares / count;
    out[(Index)(gridDim.y + blockIdx.y) * size + k] = (real * real + imaginary * imaginary) / count;
}

// A thread weighs one coefficient of one tile (blockIdx.y). `limits` is (2, tile, ring).
extern "C" __global__ void outlier_weights(const float* __restrict__ powers, int size, const int* __restrict__ ring,
                                           int rings, const float* __restrict__ limits, float* __restrict__ out) {
    int k = thread_index();
    if (k >= size) return;
    Index at = (Index)blockIdx.y * size + k;
    float power = powers[at], sum_power = powers[(Index)gridDim.y * size + at];
    float limit = limits[blockIdx.y * rings + ring[k]], sum_limit = limits[(gridDim.y + blockIdx.y) * rings + ring[k]];
    float by_power = power > limit ? limit / power : 1.0f;
    float by_sum = sum_power > sum_limit ? sum_limit / sum_power : 1.0f;
    out[at] = by_power * by_sum * by_sum;
}

// A warp totals one ring (blockIdx.x) of one tile (blockIdx.y) in one plane of the values (blockIdx.z).
extern "C" __global__ void ring_sums(const float* __restrict__ values, const float* __restrict__ factors, int size,
                                     const int* __restrict__ by_ring, const int* __restrict__ ring_starts,
                                     float* __restrict__ out) {
    const float* plane = values + (Index)blockIdx.z * gridDim.y * size;
    float sum = 0;
    for (int i = ring_starts[blockIdx.x] + threadIdx.x; i < ring_starts[blockIdx.x + 1]; i += blockDim.x) {
        Index at = (Index)blockIdx.y * size + by_ring[i];
        sum += factors ? plane[at] * factors[at] : plane[at];
    }
    sum = block_reduce(sum, Add());
    if (threadIdx.x == 0) out[(blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x] = sum;
}

// A thread sums one coefficient of one tile (blockIdx.y) over the frames. `products` is (2, tile, coefficient).
extern "C" __global__ void aligned_sums(const float* __restrict__ spectra, int count, const int* __restrict__ kx,
                                        const int* __restrict__ ky, int size, const float2* __restrict__ shifts,
                                        const float* __restrict__ fading, float* __restrict__ sums,
                                        float* __restrict__ products) {
    int k = thread_index();
    if (k >= size) return;
    float x = kx[k], y = ky[k], own_data = 0, own_pattern = 0;
    float2 data = make_float2(0, 0), fixed = make_float2(0, 0);
#pragma unroll 4
    for (int t = 0; t < count; t++) {
        Index tile = (Index)t * gridDim.y + blockIdx.y;
        float2 shift = shifts[tile], phase = turn(x * shift.x + y * shift.y);
        float a = fading[(Index)t * size + k];
        float2 value = make_float2(spectra[tile * 2 * size + k], spectra[(tile * 2 + 1) * size + k]);
        float2 moved = multiply(value, phase);
        data.x += a * moved.x;
        data.y += a * moved.y;
        fixed.x += a * phase.x;
        fixed.y += a * phase.y;
        own_data += a * a * (value.x * value.x + value.y * value.y);
        own_pattern += a * a;
    }
    float* out = sums + (Index)blockIdx.y * 4 * size + k;
    out[0] = data.x;
    out[size] = data.y;
    out[2 * size] = fixed.x;
    out[3 * size] = fixed.y;
    products[(Index)blockIdx.y * size + k] = data.x * data.x + data.y * data.y - own_data;
    products[(Index)(gridDim.y + blockIdx.y) * size + k] = fixed.x * fixed.x + fixed.y * fixed.y - own_pattern;
}

constexpr int FRAMES_AT_ONCE = 4, DERIVATIVE_THREADS = 256;

// A block totals the gradient (x, y) and the curvature of a few frames (blockIdx.x) in one tile (blockIdx.y).
// They share the loads of the tile's sums, which outweigh those of one frame.
// `model` is (2, tile, ring): the weight, then the pattern's power. `out` is (3, frame, tile).
extern "C" __global__ void __launch_bounds__(DERIVATIVE_THREADS, 4)
    shift_derivatives(const float* __restrict__ spectra, int count, const int* __restrict__ kx,
                      const int* __restrict__ ky, int size, const int* __restrict__ ring, int rings,
                      const float2* __restrict__ shifts, const float* __restrict__ fading,
                      const float* __restrict__ sums, const float* __restrict__ outlier_weights,
                      const float* __restrict__ model, float* __restrict__ out) {
    __shared__ float partial[3 * FRAMES_AT_ONCE][DERIVATIVE_THREADS / 32];
    __shared__ float2 own_shifts[FRAMES_AT_ONCE];
    const int first = blockIdx.x * FRAMES_AT_ONCE, last = min(count - first, FRAMES_AT_ONCE) - 1;
    if (threadIdx.x < FRAMES_AT_ONCE)
        own_shifts[threadIdx.x] = shifts[(first + min((int)threadIdx.x, last)) * gridDim.y + blockIdx.y];
    __syncthreads();
    float totals[FRAMES_AT_ONCE][3] = {};
    const float *sum = sums + (Index)blockIdx.y * 4 * size, *weights = model + blockIdx.y * rings;
    spectra += ((Index)first * gridDim.y + blockIdx.y) * 2 * size, fading += (Index)first * size;
    outlier_weights += (Index)blockIdx.y * size;
#pragma unroll 1
    for (unsigned k = threadIdx.x; k < size; k += DERIVATIVE_THREADS) {
        float2 values[FRAMES_AT_ONCE];
        float fadings[FRAMES_AT_ONCE];
#pragma unroll
        for (int i = 0; i < FRAMES_AT_ONCE; i++) {
            unsigned own = min(i, last) * size, at = 2 * gridDim.y * own + k;
            values[i] = make_float2(spectra[at], spectra[at + size]), fadings[i] = fading[own + k];
        }
        float2 data = make_float2(sum[k], -sum[size + k]), fixed = make_float2(sum[2 * size + k], -sum[3 * size + k]);
        float x = kx[k], y = ky[k], pattern = weights[gridDim.y * rings + ring[k]];
        float weight = weights[ring[k]] * outlier_weights[k];
#pragma unroll
        for (int i = 0; i < FRAMES_AT_ONCE; i++) {
            float2 value = values[i], shift = own_shifts[i], match = multiply(value, data);
            match = make_float2(match.x - pattern * fixed.x, match.y - pattern * fixed.y);
            match = multiply(match, turn(x * shift.x + y * shift.y));
            float a = fadings[i], own = a * (value.x * value.x + value.y * value.y - pattern);
            totals[i][0] += a * weight * match.y * x;
            totals[i][1] += a * weight * match.y * y;
            totals[i][2] += a * weight * (match.x - own) * (x * x + y * y);
        }
    }
#pragma unroll
    for (int i = 0; i < 3 * FRAMES_AT_ONCE; i++) {
        float total = warp_reduce(totals[i / 3][i % 3], Add());
        if (threadIdx.x % 32 == 0) partial[i][threadIdx.x / 32] = total;
    }
    __syncthreads();
    const int frame = threadIdx.x / 3, part = threadIdx.x % 3;
    if (frame > last) return;
    float total = 0;
    for (float value : partial[threadIdx.x]) total += value;
    out[(part * count + first + frame) * gridDim.y + blockIdx.y] = total * (part < 2 ? 2 * TAU : TAU * TAU);
}
