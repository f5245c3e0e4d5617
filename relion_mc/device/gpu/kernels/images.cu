// Filters and crops of (y, x / 2 + 1) spectra, and the finished (y, x) images.
// Unless stated, a thread writes one value and blockIdx.y is its row.

#include "half.cuh"
#include "motion.cuh"

extern "C" __global__ void crop_spectrum(const float2* __restrict__ spectrum, int source_rows, int source_columns,
                                         int columns, const float* __restrict__ radial, int samples, int add,
                                         float2* __restrict__ out) {
    int kx = thread_index(), rows = gridDim.y, half = columns / 2 + 1, source_half = source_columns / 2 + 1;
    if (kx >= half) return;
    int ky = signed_index(blockIdx.y, rows);
    float2 value = spectrum[(Index)wrapped(ky, source_rows) * source_half + kx];
    if (kx == 0 || 2 * kx == columns) {
        // These columns of a real image's spectrum mirror themselves, which the crop would break.
        int opposite = signed_index(wrapped(-ky, rows), rows);
        float2 twin = spectrum[(Index)wrapped(opposite, source_rows) * source_half + kx];
        value = make_float2((value.x + twin.x) / 2, (value.y - twin.y) / 2);
    }
    float x = (float)kx / source_columns, y = (float)ky / source_rows;
    float position = sqrtf(2 * (x * x + y * y)) * (samples - 1);
    int below = min((int)position, samples - 2);
    float filter = radial[below] + (position - below) * (radial[below + 1] - radial[below]);
    Index at = (Index)blockIdx.y * half + kx;
    float2 before = add ? out[at] : make_float2(0, 0);
    out[at] = make_float2(before.x + filter * value.x, before.y + filter * value.y);
}

// `out` is (ky, kx), and holds the frequencies that fit it.
extern "C" __global__ void add_amplitudes(const float2* __restrict__ spectrum, int source_rows, int source_half,
                                          int half, float scale, float* __restrict__ out) {
    int kx = thread_index();
    if (kx >= half) return;
    float2 value = spectrum[(Index)wrapped(signed_index(blockIdx.y, gridDim.y), source_rows) * source_half + kx];
    out[(Index)blockIdx.y * half + kx] += amplitude(value, scale);
}

// The whole plane from a half-plane, whose steps along ky and kx are given. The block is two-dimensional, so that
// it reads whole sectors whichever step is 1.
extern "C" __global__ void centre_amplitudes(const float* __restrict__ half, int step_y, int step_x, int rows,
                                             int columns, float* __restrict__ out) {
    int x = thread_index(), y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= columns || y >= rows) return;
    int kx = x - columns / 2, ky = y - rows / 2;
    out[(Index)y * columns + x] = half[wrapped(kx < 0 ? -ky : ky, rows) * step_y + (kx < 0 ? -kx : kx) * step_x];
}

// A block copies one row, as float32 or float16, and writes its minimum, maximum, sum and sum of squares.
extern "C" __global__ void cut_image(const float* __restrict__ image, int source_columns, int top, int left,
                                     int columns, int as_half, void* out, double* __restrict__ statistics) {
    const float* row = image + (Index)(top + blockIdx.x) * source_columns + left;
    float least = 3.402823466e38f, most = -least;
    double sum = 0, squares = 0;
#pragma unroll 4
    for (int x = threadIdx.x; x < columns; x += blockDim.x) {
        float value = row[x];
        Index at = (Index)blockIdx.x * columns + x;
        if (as_half) ((unsigned short*)out)[at] = round_to_half(value);
        else ((float*)out)[at] = value;
        least = fminf(least, value);
        most = fmaxf(most, value);
        sum += value;
        squares += (double)value * value;
    }
    double totals[4] = {block_reduce(least, Least()), block_reduce(most, Most()), block_reduce(sum, Add()),
                        block_reduce(squares, Add())};
    if (threadIdx.x == 0)
        for (int i = 0; i < 4; i++) statistics[blockIdx.x * 4 + i] = totals[i];
}

// A warp makes one value.
extern "C" __global__ void shrink(const float* __restrict__ image, int source_columns, int top, int left,
                                  int columns, int factor, float* __restrict__ out) {
    int x = thread_index() / 32;
    if (x >= columns) return;
    const float* square = image + (Index)(top + blockIdx.y * factor) * source_columns + left + x * factor;
    float sum = 0;
#pragma unroll 8
    for (unsigned i = threadIdx.x % 32; i < factor * factor; i += 32) sum += square[i / factor * source_columns + i % factor];
    sum = warp_reduce(sum, Add());
    if (threadIdx.x % 32 == 0) out[(Index)blockIdx.y * columns + x] = sum / (factor * factor);
}
