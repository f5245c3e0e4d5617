// The spectra of tiles and the likelihood of their shifts. Spectra are (frame, tile, 2, coefficient):
// real parts, then imaginary parts. Shifts are (frame, tile), in tile widths and heights.

#include "motion.cuh"

// A thread packs one coefficient of one tile (blockIdx.x) from its (y, x / 2 + 1) transform.
extern "C" __global__ void keep_band(const float2* __restrict__ transforms, int rows, int columns,
                                     const float2* __restrict__ origins, const int* __restrict__ kx,
                                     const int* __restrict__ ky, int size,
                                     const float2* __restrict__ window_spectra, float* __restrict__ out) {
    int k = blockIdx.y * blockDim.x + threadIdx.x, half = columns / 2 + 1;
    if (k >= size) return;
    const float2* tile = transforms + (Index)blockIdx.x * rows * half;
    int x = kx[k], y = wrapped(ky[k], rows);
    float2 exact = origins[blockIdx.x];
    int2 origin = make_int2(max((int)exact.x, 0), max((int)exact.y, 0));
    float2 along_y = multiply(window_spectra[y], turn(ky[k] * (exact.y - origin.y) / rows));
    float2 along_x = multiply(window_spectra[rows + x], turn(x * (exact.x - origin.x) / columns));
    float2 mean = multiply(tile[0], along_x), value = tile[y * half + x];
    float2 vertical = multiply(make_float2(tile[x].x - mean.x, tile[x].y - mean.y), along_y);
    float2 horizontal = multiply(tile[y * half], along_x);
    value = make_float2(value.x - vertical.x - horizontal.x, value.y - vertical.y - horizontal.y);
    value = multiply(value, turn((float)(x * origin.x % columns) / columns + (float)(y * origin.y % rows) / rows));
    out[(Index)blockIdx.x * 2 * size + k] = value.x;
    out[((Index)blockIdx.x * 2 + 1) * size + k] = value.y;
}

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

// A block totals the gradient (x, y) and the curvature of one frame (blockIdx.x) in one tile (blockIdx.y).
extern "C" __global__ void shift_derivatives(const float* __restrict__ spectra, const int* __restrict__ kx,
                                             const int* __restrict__ ky, int size, const float2* __restrict__ shifts,
                                             const float* __restrict__ fading, float pattern,
                                             const float* __restrict__ sums, const float* __restrict__ weight,
                                             const float* __restrict__ trust, float* __restrict__ out) {
    Index tile = (Index)blockIdx.x * gridDim.y + blockIdx.y;
    float2 shift = shifts[tile];
    float along_x = 0, along_y = 0, curvature = 0;
    const float* sum = sums + (Index)blockIdx.y * 4 * size;
#pragma unroll 2
    for (int k = threadIdx.x; k < size; k += blockDim.x) {
        float x = kx[k], y = ky[k], a = fading[(Index)blockIdx.x * size + k];
        float2 phase = turn(x * shift.x + y * shift.y);
        float2 value = make_float2(spectra[tile * 2 * size + k], spectra[(tile * 2 + 1) * size + k]);
        float2 match = multiply(value, make_float2(sum[k], -sum[size + k]));
        match = make_float2(match.x - pattern * sum[2 * size + k], match.y + pattern * sum[3 * size + k]);
        match = multiply(match, phase);
        float scale = a * weight[k] * trust[(Index)blockIdx.y * size + k];
        along_x += scale * match.y * x;
        along_y += scale * match.y * y;
        curvature += scale * (match.x - a * (value.x * value.x + value.y * value.y - pattern)) * (x * x + y * y);
    }
    along_x = block_reduce(along_x, Add());
    along_y = block_reduce(along_y, Add());
    curvature = block_reduce(curvature, Add());
    if (threadIdx.x > 0) return;
    out[3 * tile] = 2 * TAU * along_x;
    out[3 * tile + 1] = 2 * TAU * along_y;
    out[3 * tile + 2] = TAU * TAU * curvature;
}
