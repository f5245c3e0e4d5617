// The likelihood of the shifts of tiles. Their spectra are (frame, tile, 2, coefficient):
// real parts, then imaginary parts. Shifts are (frame, tile), in tile widths and heights.

#include "motion.cuh"

// A thread averages one coefficient of one tile (blockIdx.y) over the frames.
extern "C" __global__ void mean_power(const float* __restrict__ spectra, int count, int size,
                                      float* __restrict__ out) {
    int k = thread_index();
    if (k >= size) return;
    float sum = 0;
#pragma unroll 4
    for (int t = 0; t < count; t++) {
        const float* at = spectra + ((Index)t * gridDim.y + blockIdx.y) * 2 * size + k;
        sum += at[0] * at[0] + at[size] * at[size];
    }
    out[(Index)blockIdx.y * size + k] = sum / count;
}

// A thread weighs one coefficient of one tile (blockIdx.y).
extern "C" __global__ void trust(const float* __restrict__ power, const float* __restrict__ limit, int size,
                                 float* __restrict__ out) {
    int k = thread_index();
    if (k >= size) return;
    Index at = (Index)blockIdx.y * size + k;
    out[at] = power[at] > limit[k] ? limit[k] / power[at] : 1.0f;
}

// A warp totals one ring (blockIdx.x) of one tile (blockIdx.y).
extern "C" __global__ void ring_sums(const float* __restrict__ values, const float* __restrict__ factors, int size,
                                     const int* __restrict__ by_ring, const int* __restrict__ ring_starts,
                                     float* __restrict__ out) {
    float sum = 0;
    for (int i = ring_starts[blockIdx.x] + threadIdx.x; i < ring_starts[blockIdx.x + 1]; i += blockDim.x) {
        Index at = (Index)blockIdx.y * size + by_ring[i];
        sum += factors ? values[at] * factors[at] : values[at];
    }
    sum = block_reduce(sum, Add());
    if (threadIdx.x == 0) out[blockIdx.y * gridDim.x + blockIdx.x] = sum;
}

// A thread sums one coefficient of one tile (blockIdx.y) over the frames.
extern "C" __global__ void aligned_sums(const float* __restrict__ spectra, int count, const int* __restrict__ kx,
                                        const int* __restrict__ ky, int size, const float2* __restrict__ shifts,
                                        const float* __restrict__ fading, float pattern, float* __restrict__ sums,
                                        float* __restrict__ products) {
    int k = thread_index();
    if (k >= size) return;
    float x = kx[k], y = ky[k], own = 0;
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
        own += a * a * (value.x * value.x + value.y * value.y - pattern);
    }
    float* out = sums + (Index)blockIdx.y * 4 * size + k;
    out[0] = data.x;
    out[size] = data.y;
    out[2 * size] = fixed.x;
    out[3 * size] = fixed.y;
    products[(Index)blockIdx.y * size + k] =
        data.x * data.x + data.y * data.y - pattern * (fixed.x * fixed.x + fixed.y * fixed.y) - own;
}

constexpr int FRAMES_AT_ONCE = 4;

// A block totals the gradient (x, y) and the curvature of a few frames (blockIdx.x) in one tile (blockIdx.y).
// They share the loads of the tile's sums, which outweigh those of one frame.
extern "C" __global__ void shift_derivatives(const float* __restrict__ spectra, int count, const int* __restrict__ kx,
                                             const int* __restrict__ ky, int size, const float2* __restrict__ shifts,
                                             const float* __restrict__ fading, float pattern,
                                             const float* __restrict__ sums, const float* __restrict__ weight,
                                             const float* __restrict__ trust, float* __restrict__ out) {
    int first = blockIdx.x * FRAMES_AT_ONCE;
    float totals[FRAMES_AT_ONCE][3] = {};
    const float* sum = sums + (Index)blockIdx.y * 4 * size;
    for (int k = threadIdx.x; k < size; k += blockDim.x) {
        float x = kx[k], y = ky[k], trusted = weight[k] * trust[(Index)blockIdx.y * size + k];
        float2 data = make_float2(sum[k], -sum[size + k]);
        float2 fixed = make_float2(pattern * sum[2 * size + k], -pattern * sum[3 * size + k]);
#pragma unroll
        for (int i = 0; i < FRAMES_AT_ONCE; i++) {
            Index t = min(first + i, count - 1), tile = t * gridDim.y + blockIdx.y;
            float2 value = make_float2(spectra[tile * 2 * size + k], spectra[(tile * 2 + 1) * size + k]);
            float2 shift = shifts[tile], match = multiply(value, data);
            match = multiply(make_float2(match.x - fixed.x, match.y - fixed.y), turn(x * shift.x + y * shift.y));
            float a = fading[t * size + k], own = a * (value.x * value.x + value.y * value.y - pattern);
            totals[i][0] += a * trusted * match.y * x;
            totals[i][1] += a * trusted * match.y * y;
            totals[i][2] += a * trusted * (match.x - own) * (x * x + y * y);
        }
    }
#pragma unroll
    for (int i = 0; i < FRAMES_AT_ONCE; i++)
#pragma unroll
        for (int part = 0; part < 3; part++) {
            float total = block_reduce(totals[i][part], Add()) * (part < 2 ? 2 * TAU : TAU * TAU);
            if (threadIdx.x == 0 && first + i < count) out[((first + i) * gridDim.y + blockIdx.y) * 3 + part] = total;
        }
}
