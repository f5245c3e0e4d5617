// Cuts tiles from (frame, y, x) frames of PIXEL, and keeps a band of their spectra.
//
// The first kernel bins, tapers and transforms rows, and keeps the frequencies kx = 1 to REACH_X. The second
// transforms those columns and packs the band. With cuFFT, whole tiles would pass through memory three times.
//
// Both work on a batch of cuts, numbered tile * frames + frame: the frames of a tile find its gain in the cache.
// `strips` is (cut of the batch, kx - 1, y), and `origins` is (frame, tile).

#include "fourier.cuh"

#ifndef ROWS
#define ROWS 256
#define COLUMNS 256
#define BINNING 1
#define REACH_X 64
#define ROW_PAIRS 16  // That a block of the first kernel takes.
#define STRIPS 16     // That a block of the second takes.
#endif

// Loops that load pixels are unrolled as far as the registers allow.
constexpr int LINES_IN_FLIGHT = BINNING <= 8 ? BINNING : 1, PAIRS_IN_FLIGHT = BINNING == 1 ? 8 : BINNING == 2 ? 2 : 1;

// Where a tile lies along one axis: at a whole pixel, with its window a fraction of a pixel further on.
template <int SIZE> struct Placing {
    int origin;
    float slide;

    __device__ Placing(float exact) : origin(max((int)exact, 0)), slide(exact - origin) {}

    __device__ float window(int index, int taper) const {
        float position = index - slide, from_edge = fmaxf(fminf(position, SIZE - 1 - position), 0.0f);
        return from_edge < taper ? (1 - turn(__fdividef(from_edge, 2 * taper)).x) / 2 : 1.0f;
    }

    // A line's coefficient, less what its mean puts there, with its phase referred to the detector's origin.
    __device__ float2 finish(float2 value, float2 total, int k, float2 window_spectrum) const {
        float2 leak = multiply(total, multiply(window_spectrum, turn(k * slide * (1.0f / SIZE))));
        return multiply(make_float2(value.x - leak.x, value.y - leak.y), turn(k * origin % SIZE * (1.0f / SIZE)));
    }
};

__device__ __forceinline__ float binned(const PIXEL* __restrict__ pixels, const float* __restrict__ gain, int width) {
    float sum = 0;
#pragma unroll LINES_IN_FLIGHT
    for (int down = 0; down < BINNING; down++)
#pragma unroll
        for (int across = 0; across < BINNING; across++)
            sum += (float)pixels[down * width + across] * gain[down * width + across];
    return sum;
}

// A block takes ROW_PAIRS pairs of rows (blockIdx.y) of one cut. A pair is transformed as one complex line.
extern "C" __global__ void __launch_bounds__(FOURIER_THREADS, 3)
    transform_rows(const PIXEL* __restrict__ frames, int count, int height, int width, const float* __restrict__ gain,
                   const float2* __restrict__ origins, int tiles, int first_cut, int taper,
                   const float2* __restrict__ window_spectrum, float4* __restrict__ strips) {
    __shared__ Lines<COLUMNS, ROW_PAIRS> lines;
    int cut = first_cut + blockIdx.x, t = cut % count, first_pair = blockIdx.y * ROW_PAIRS;
    float2 exact = origins[t * tiles + cut / count];
    Placing<COLUMNS> place(exact.x);
    int corner = (Placing<ROWS>(exact.y).origin * width + place.origin) * BINNING;
    const PIXEL* frame = frames + (Index)t * height * width;
#pragma unroll PAIRS_IN_FLIGHT
    for (unsigned done = 0; done < COLUMNS * ROW_PAIRS; done += FOURIER_THREADS) {
        unsigned i = min(done + threadIdx.x, COLUMNS * ROW_PAIRS - 1u), x = i % COLUMNS, pair = i / COLUMNS;
        int upper = corner + (2 * min(first_pair + (int)pair, ROWS / 2 - 1) * width + x) * BINNING;
        int lower = upper + BINNING * width;
        float window = place.window(x, taper);
        lines.points[x][pair] = make_float2(window * binned(frame + upper, gain + upper, width),
                                            window * binned(frame + lower, gain + lower, width));
    }
    lines.transform();
    for (unsigned i = threadIdx.x; i < REACH_X * ROW_PAIRS; i += FOURIER_THREADS) {
        int k = 1 + i / ROW_PAIRS, pair = i % ROW_PAIRS;
        if (first_pair + pair >= ROWS / 2) continue;
        float2 a = lines.points[k][pair], b = lines.points[COLUMNS - k][pair], totals = lines.points[0][pair];
        float2 upper = make_float2((a.x + b.x) / 2, (a.y - b.y) / 2);
        float2 lower = make_float2((a.y + b.y) / 2, (b.x - a.x) / 2);
        upper = place.finish(upper, make_float2(totals.x, 0), k, window_spectrum[k]);
        lower = place.finish(lower, make_float2(totals.y, 0), k, window_spectrum[k]);
        strips[((Index)blockIdx.x * REACH_X + k - 1) * (ROWS / 2) + first_pair + pair] =
            make_float4(upper.x, upper.y, lower.x, lower.y);
    }
}

// A block takes STRIPS strips (blockIdx.y) of one cut, and writes their part of the band.
extern "C" __global__ void __launch_bounds__(FOURIER_THREADS, 3)
    transform_strips(const float2* __restrict__ strips, int count, const float2* __restrict__ origins, int tiles,
                     int first_cut, int taper, const float2* __restrict__ window_spectrum, float scale,
                     const int* __restrict__ row_starts, int reach, float* __restrict__ out) {
    __shared__ Lines<ROWS, STRIPS> lines;
    int cut = first_cut + blockIdx.x, tile = cut % count * tiles + cut / count, first_strip = blockIdx.y * STRIPS;
    Placing<ROWS> place(origins[tile].y);
    if (origins[tile].x < 0) scale = 0;
    strips += (Index)blockIdx.x * REACH_X * ROWS;
#pragma unroll 8
    for (unsigned done = 0; done < ROWS * STRIPS; done += FOURIER_THREADS) {
        unsigned i = min(done + threadIdx.x, ROWS * STRIPS - 1u), y = i % ROWS, strip = i / ROWS;
        float2 value = strips[min(first_strip + (int)strip, REACH_X - 1) * ROWS + y];
        float window = scale * place.window(y, taper);
        lines.points[y][strip] = make_float2(window * value.x, window * value.y);
    }
    lines.transform();
    int size = row_starts[2 * reach + 1];
    out += (Index)tile * 2 * size;
    for (unsigned i = threadIdx.x; i < (2 * reach + 1) * STRIPS; i += FOURIER_THREADS) {
        int row = i / STRIPS, strip = i % STRIPS, at = row_starts[row] + first_strip + strip;
        if (at >= row_starts[row + 1]) continue;
        int k = row - reach, y = k < 0 ? k + ROWS : k;
        float2 value = place.finish(lines.points[y][strip], lines.points[0][strip], k, window_spectrum[y]);
        out[at] = value.x;
        out[size + at] = value.y;
    }
}
