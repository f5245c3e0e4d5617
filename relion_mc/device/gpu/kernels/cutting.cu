// Cuts tiles from (frame, y, x) frames of PIXEL, and keeps a band of their spectra.
//
// The first kernel bins, tapers and transforms rows, and keeps the frequencies kx = 1 to REACH_X. The second
// transforms those columns and packs the band. With cuFFT, whole tiles would pass through memory three times.
//
// Both work on a batch of cuts, numbered tile * frames + frame: the frames of a tile find its gain in the cache.
// `strips` is (cut of the batch, kx - 1, y), and `origins` is (frame, tile).

#include "fourier.cuh"

#ifndef ROWS
#define WIDTH 3710  // Of the frames. As a constant, it spares the loads their arithmetic.
#define BINNING 1
#define ROWS 256
#define COLUMNS 256
#define REACH_Y 64
#define REACH_X 64
#define ROW_PAIRS 16  // That a block of the first kernel takes.
#define ROW_THREADS 256
#define STRIPS 16  // That a block of the second takes.
#define STRIP_THREADS 256
#endif

constexpr int RESIDENT_THREADS = 1024;  // On a multiprocessor, which limits their registers.
// Loops that load pixels are unrolled as far as the registers allow.
constexpr int LINES_IN_FLIGHT = BINNING <= 8 ? BINNING : 1, PAIRS_IN_FLIGHT = BINNING == 1 ? 16 : BINNING == 2 ? 4 : 1;
constexpr int RUN = run_of(BINNING) < run_of(WIDTH) ? run_of(BINNING) : run_of(WIDTH);

// Where a tile lies along one axis: at a whole pixel, with its window a fraction of a pixel further on.
template <int SIZE> struct Placing {
    unsigned origin;
    float slide;

    __device__ Placing(float exact) : origin(max((int)exact, 0)), slide(exact - origin) {}

    __device__ float window(int index, int taper) const {
        float position = index - slide, from_edge = fmaxf(fminf(position, SIZE - 1 - position), 0.0f);
        return from_edge < taper ? (1 - turn(__fdividef(from_edge, 2 * taper)).x) / 2 : 1.0f;
    }

    // A pixel's place in the line. Lines are rotated, which refers their phases to the detector's origin.
    __device__ unsigned place(int index) const { return (origin + index) % SIZE; }

    // What a line whose total is one owes to its mean at frequency k.
    __device__ float2 leak(int k, float2 window_spectrum) const {
        return multiply(window_spectrum, turn(k * ((origin % SIZE + slide) * (1.0f / SIZE))));
    }
};

__device__ __forceinline__ float binned(const PIXEL* __restrict__ pixels, const float* __restrict__ gain) {
    float sum = 0;
#pragma unroll LINES_IN_FLIGHT
    for (int down = 0; down < BINNING; down++)
#pragma unroll
        for (int across = 0; across < BINNING; across += RUN) {
            Run<PIXEL, RUN> counts = *(const Run<PIXEL, RUN>*)(pixels + down * WIDTH + across);
            Run<float, RUN> gains = *(const Run<float, RUN>*)(gain + down * WIDTH + across);
#pragma unroll
            for (int i = 0; i < RUN; i++) sum += (float)counts.value[i] * gains.value[i];
        }
    return sum;
}

// A block takes ROW_PAIRS pairs of rows (blockIdx.y) of one cut; the last overlaps the one before. A pair is
// transformed as one complex line.
extern "C" __global__ void __launch_bounds__(ROW_THREADS, RESIDENT_THREADS / ROW_THREADS)
    transform_rows(const PIXEL* __restrict__ frames, int count, int height, const float* __restrict__ gain,
                   const float2* __restrict__ origins, int tiles, int first_cut, int taper,
                   const float2* __restrict__ window_spectrum, float4* __restrict__ strips) {
    __shared__ Lines<COLUMNS, ROW_PAIRS, ROW_THREADS, REACH_X> lines;
    unsigned cut = first_cut + blockIdx.x, t = cut % count, first_pair = min(blockIdx.y * ROW_PAIRS, ROWS / 2u - ROW_PAIRS);
    float2 exact = origins[t * tiles + cut / count];
    Placing<COLUMNS> placing(exact.x);
    Index corner = ((Index)(Placing<ROWS>(exact.y).origin + 2 * first_pair) * WIDTH + placing.origin) * BINNING;
    frames += (Index)t * height * WIDTH + corner, gain += corner;
    for (int x = threadIdx.x; x < COLUMNS; x += ROW_THREADS) {
        const PIXEL* pixels = frames + x * BINNING;
        const float *gains = gain + x * BINNING, window = placing.window(x, taper) / 2;  // Parting a pair doubles it.
        float2* points = lines.points[placing.place(x)];
#pragma unroll PAIRS_IN_FLIGHT
        for (int pair = 0; pair < ROW_PAIRS; pair++) {
            int upper = 2 * pair * BINNING * WIDTH, lower = upper + BINNING * WIDTH;
            points[pair] = make_float2(window * binned(pixels + upper, gains + upper),
                                       window * binned(pixels + lower, gains + lower));
        }
    }
    lines.transform();
    strips += (Index)blockIdx.x * REACH_X * (ROWS / 2) + first_pair;
#pragma unroll 4
    for (unsigned done = 0; done < REACH_X * ROW_PAIRS; done += ROW_THREADS) {
        unsigned k = 1 + (done + threadIdx.x) / ROW_PAIRS, pair = (done + threadIdx.x) % ROW_PAIRS;
        if (k > REACH_X) break;
        float2 a = lines.points[k][pair], b = lines.points[COLUMNS - k][pair], totals = lines.points[0][pair];
        float2 leak = placing.leak(k, window_spectrum[k]);
        float upper = 2 * totals.x, lower = 2 * totals.y;
        strips[(k - 1) * (ROWS / 2) + pair] = make_float4(a.x + b.x - upper * leak.x, a.y - b.y - upper * leak.y,
                                                          a.y + b.y - lower * leak.x, b.x - a.x - lower * leak.y);
    }
}

// A block takes STRIPS strips (blockIdx.y) of one cut, and writes their part of the band. The last overlaps the one
// before.
extern "C" __global__ void __launch_bounds__(STRIP_THREADS, RESIDENT_THREADS / STRIP_THREADS)
    transform_strips(const float2* __restrict__ strips, int count, const float2* __restrict__ origins, int tiles,
                     int first_cut, int taper, const float2* __restrict__ window_spectrum, float scale,
                     const int* __restrict__ row_starts, int size, float* __restrict__ out) {
    __shared__ Lines<ROWS, STRIPS, STRIP_THREADS, REACH_Y> lines;
    unsigned cut = first_cut + blockIdx.x, tile = cut % count * tiles + cut / count;
    int first_strip = min((int)blockIdx.y * STRIPS, REACH_X - STRIPS);
    float2 exact = origins[tile];
    Placing<ROWS> placing(exact.y);
    strips += ((Index)blockIdx.x * REACH_X + first_strip) * ROWS;
#pragma unroll
    for (int done = 0; done < ROWS; done += STRIP_THREADS) {
        int y = min(done + (int)threadIdx.x, ROWS - 1);
        float2 values[STRIPS], *points = lines.points[placing.place(y)];
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++) values[strip] = (strips + y)[strip * ROWS];
        float window = exact.x < 0 ? 0.0f : scale * placing.window(y, taper);
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++)
            points[strip] = make_float2(window * values[strip].x, window * values[strip].y);
    }
    lines.transform();
    out += (Index)tile * 2 * size;
#pragma unroll
    for (unsigned done = 0; done < (2 * REACH_Y + 1) * STRIPS; done += STRIP_THREADS) {
        unsigned i = min(done + threadIdx.x, (2 * REACH_Y + 1) * STRIPS - 1u), row = i / STRIPS, strip = i % STRIPS;
        int at = row_starts[row] + first_strip + strip, k = (int)row - REACH_Y, y = k < 0 ? k + ROWS : k;
        float2 value = lines.points[y][strip], leak = multiply(lines.points[0][strip], placing.leak(k, window_spectrum[y]));
        if (at < row_starts[row + 1]) out[at] = value.x - leak.x, out[size + at] = value.y - leak.y;
    }
}
