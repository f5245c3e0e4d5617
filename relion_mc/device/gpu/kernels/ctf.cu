// The amplitude spectra of a micrograph's square tiles. A thread writes one value.

#include "motion.cuh"

// The value of a float16's bits.
__device__ inline float from_half(unsigned bits) {
    unsigned exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent == 0 ? fraction / 16777216.0f
                               : __uint_as_float((exponent == 31 ? 255 : exponent + 127 - 15) << 23 | fraction << 13);
    return bits >> 15 ? -size : size;
}

// Copies one row of tiles out of a float32 or float16 image. blockIdx.y is the row in tile blockIdx.z.
extern "C" __global__ void cut_tiles(const void* __restrict__ image, int is_half, int columns, int top,
                                     const int* __restrict__ lefts, float* __restrict__ tiles) {
    int x = thread_index(), side = gridDim.y;
    if (x >= side) return;
    Index at = (Index)(top + blockIdx.y) * columns + lefts[blockIdx.z] + x;
    tiles[((Index)blockIdx.z * side + blockIdx.y) * side + x] =
        is_half ? from_half(((const unsigned short*)image)[at]) : ((const float*)image)[at];
}

// The (size, size / 2 + 1) lowest frequencies of tile blockIdx.y, with zero frequency in the middle row.
extern "C" __global__ void crop_amplitudes(const float2* __restrict__ spectra, int side, int size,
                                           float* __restrict__ out) {
    int pixel = thread_index(), half = size / 2 + 1;
    if (pixel >= size * half) return;
    int row = wrapped(pixel / half - size / 2, side);
    float2 value = spectra[((Index)blockIdx.y * side + row) * (side / 2 + 1) + pixel % half];
    out[(Index)blockIdx.y * size * half + pixel] = sqrtf(value.x * value.x + value.y * value.y);
}

extern "C" __global__ void add_tiles(const float* __restrict__ amplitudes, int tiles, int pixels,
                                     float* __restrict__ out) {
    int pixel = thread_index();
    if (pixel >= pixels) return;
    float sum = 0;
    for (int tile = 0; tile < tiles; tile++) sum += amplitudes[(Index)tile * pixels + pixel];
    out[pixel] = sum;
}

// The mean over one cell of tile blockIdx.y, whose pixels are listed from starts[cell] on; 0 if it has none.
extern "C" __global__ void cell_means(const float* __restrict__ amplitudes, int tile_pixels,
                                      const int* __restrict__ pixels, const int* __restrict__ starts, int cells,
                                      float* __restrict__ out) {
    int cell = thread_index();
    if (cell >= cells) return;
    const float* tile = amplitudes + (Index)blockIdx.y * tile_pixels;
    float sum = 0;
    for (int at = starts[cell]; at < starts[cell + 1]; at++) sum += tile[pixels[at]];
    out[(Index)blockIdx.y * cells + cell] = sum / max(starts[cell + 1] - starts[cell], 1);
}
