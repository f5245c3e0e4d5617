// Electron-event (EER) streams. A code is a run of empty pixels and an electron's sub-pixel position, or
// an all-ones run without an electron; bits are read least significant first.
//
// Streams are cut into chunks of equal size. index_events finds the cursor at each chunk: the pixel counter
// and the bit of its first code. render_events then draws any band of a fraction from the chunks it needs.
#include "decoding.cuh"

#ifndef EER_RUN_BITS
#define EER_RUN_BITS 7
#endif
#ifndef EER_SUBPIXEL_BITS
#define EER_SUBPIXEL_BITS 2
#endif
#ifndef EER_CHUNK_WORDS
#define EER_CHUNK_WORDS 16
#endif
#ifndef EER_INDEX_THREADS
#define EER_INDEX_THREADS 64
#endif
#ifndef EER_RENDER_THREADS
#define EER_RENDER_THREADS 256
#endif
#ifndef EER_BAND_BYTES
#define EER_BAND_BYTES 32768
#endif

constexpr u32 NO_ELECTRON = (1 << EER_RUN_BITS) - 1;
constexpr int EVENT_BITS = EER_RUN_BITS + 2 * EER_SUBPIXEL_BITS;
constexpr int SKIP_BITS = EER_RUN_BITS == 8 ? EVENT_BITS : EER_RUN_BITS;
constexpr u32 CHUNK_BYTES = 4 * EER_CHUNK_WORDS;

// A cursor is pixel counter * PIXEL + bit.
constexpr u32 PIXEL = 16;

// One chunk and the word after it, in registers. Bits past the stream's end are arbitrary.
struct Chunk {
    u32 words[EER_CHUNK_WORDS + 1];

    __device__ __forceinline__ Chunk(const u8* data, i64 offset, u32 length, u32 number) {
        const u32* aligned = (const u32*)data + (offset >> 2);
        auto load = [&](u32 i) { return __ldg(aligned + min(number * EER_CHUNK_WORDS + i, length / 4 + 1)); };
        u32 low = load(0);
#pragma unroll
        for (int i = 0; i <= EER_CHUNK_WORDS; i++) {
            u32 high = load(i + 1);
            words[i] = __funnelshift_r(low, high, 8 * (offset & 3));
            low = high;
        }
    }

    // For each bit at which the chunk's first code may start, the pixels that the chunk covers and the bit
    // at which the next chunk's first code starts, as a cursor. Going backwards, the answer for each bit
    // follows from the answer one code further on.
    __device__ __forceinline__ void summarise(u32* cursors) const {
        constexpr u32 LONGEST = NO_ELECTRON * PIXEL;
        u32 ahead[32 + EVENT_BITS];
#pragma unroll
        for (int bit = 0; bit < EVENT_BITS; bit++) ahead[bit] = bit;
#pragma unroll
        for (int i = EER_CHUNK_WORDS - 1; i >= 0; i--) {
#pragma unroll
            for (int bit = 0; bit < EVENT_BITS; bit++) ahead[32 + bit] = ahead[bit];
            u32 low = ~words[i] * PIXEL, high = ~__funnelshift_l(words[i], words[i + 1], 4);
#pragma unroll
            for (int bit = 31; bit >= 0; bit--) {
                u32 shortfall = __funnelshift_r(low, high, bit) & LONGEST;  // Of the run, times PIXEL.
                ahead[bit] = shortfall ? ahead[bit + EVENT_BITS] + (LONGEST + PIXEL) - shortfall
                                       : ahead[bit + SKIP_BITS] + LONGEST;
            }
        }
#pragma unroll
        for (int bit = 0; bit < EVENT_BITS; bit++) cursors[bit] = ahead[bit];
    }

    // Calls visit(bit in the chunk, code, has an electron, counter after the run) for each code.
    template <class Visit> __device__ __forceinline__ void walk(u32 cursor, Visit visit) const {
        u32 bit = cursor % PIXEL, pixel = cursor / PIXEL;
#pragma unroll
        for (int i = 0; i < EER_CHUNK_WORDS; i++) {
#pragma unroll 1
            while (bit < 32 * (i + 1)) {
                u32 code = __funnelshift_r(words[i], words[i + 1], bit), run = code & NO_ELECTRON;
                bool electron = run != NO_ELECTRON;
                visit(bit, code, electron, pixel + run);
                pixel += run + electron;
                bit += electron ? EVENT_BITS : SKIP_BITS;
            }
        }
    }
};

// The counter reaches `pixels` in this chunk. It must do so exactly, and within `bits_left`.
__device__ __forceinline__ Fault check_end(const Chunk& chunk, u32 cursor, u32 pixels, u32 bits_left) {
    Fault fault = GOOD;
    bool ended = false;
    chunk.walk(cursor, [&](u32 bit, u32, bool electron, u32 pixel) {
        if (ended || pixel + electron < pixels) return;
        ended = true;
        if (pixel > pixels) fault = TOO_LONG;
        if (bit + (pixel < pixels ? EVENT_BITS : EER_RUN_BITS) > bits_left) fault = TOO_SHORT;
    });
    return fault;
}

// A block indexes one stream in rounds, and a thread one chunk a round. The stream's cursors start at
// `cursor_starts[stream]`; `chunk_counts` receives how many there are, or 0 if the stream is bad.
extern "C" __global__ void __launch_bounds__(EER_INDEX_THREADS)
    index_events(const u8* __restrict__ data, const i64* __restrict__ offsets,
                 const u32* __restrict__ lengths, const i64* __restrict__ cursor_starts,
                 u32* __restrict__ cursors, u32* __restrict__ chunk_counts, int log_side,
                 int* __restrict__ status) {
    __shared__ u32 summaries[EER_INDEX_THREADS][EVENT_BITS | 1];
    u32 stream = blockIdx.x, length = lengths[stream], pixels = 1u << 2 * log_side, cursor = 0;
    if (threadIdx.x == 0) status[stream] = TOO_SHORT, chunk_counts[stream] = 0;
    for (u32 first = 0; first * CHUNK_BYTES < length && cursor / PIXEL < pixels; first += EER_INDEX_THREADS) {
        u32 number = first + threadIdx.x, own = 0;
        const Chunk chunk(data, offsets[stream], length, number);
        chunk.summarise(summaries[threadIdx.x]);
        __syncthreads();
        auto pass = [&](u32 i, u32 at) { return at - at % PIXEL + summaries[i][at % PIXEL]; };
        for (u32 i = 0; i < EER_INDEX_THREADS; i++) {
            if (i == threadIdx.x) own = cursor;
            cursor = pass(i, cursor);
        }
        if (number * CHUNK_BYTES < length && own / PIXEL < pixels) {
            cursors[cursor_starts[stream] + number] = own;
            if (pass(threadIdx.x, own) / PIXEL >= pixels) {
                Fault fault = check_end(chunk, own, pixels, 8 * (length - number * CHUNK_BYTES));
                status[stream] = fault;
                chunk_counts[stream] = fault ? 0 : number + 1;
            }
        }
        __syncthreads();
    }
}

// How many of the ascending values lie below `limit`.
__device__ __forceinline__ u32 count_below(const u32* values, u32 count, u32 limit) {
    u32 low = 0;
    while (low < count) {
        u32 middle = (low + count) / 2;
        if (values[middle] < limit) low = middle + 1;
        else count = middle;
    }
    return low;
}

// A block sums `band_rows` rows of fraction blockIdx.y in shared memory, and a thread draws one chunk at a
// time. The output's side is 1 << log_out_side, and a count has 1 << log_count_bytes bytes and cannot
// overflow.
extern "C" __global__ void __launch_bounds__(EER_RENDER_THREADS)
    render_events(const u8* __restrict__ data, const i64* __restrict__ offsets,
                  const u32* __restrict__ lengths, const i64* __restrict__ cursor_starts,
                  const u32* __restrict__ cursors, const u32* __restrict__ chunk_counts, int log_side,
                  int log_out_side, int log_count_bytes, int grouping, int band_rows, u8* __restrict__ out) {
    __shared__ uint4 band[EER_BAND_BYTES / 16 + 1];
    __shared__ u32 first_chunks[EER_RENDER_THREADS], first_tasks[EER_RENDER_THREADS];
    constexpr u32 CELLS = 1 << EER_SUBPIXEL_BITS;
    u32 top = blockIdx.x * band_rows, log_row_bytes = log_out_side + log_count_bytes;
    u32 band_bytes = band_rows << log_row_bytes, coarsen = log_side + EER_SUBPIXEL_BITS - log_out_side;
    u32 first_pixel = (top << coarsen) / CELLS << log_side;
    u32 end_pixel = (((top + band_rows) << coarsen) + CELLS - 1) / CELLS << log_side;
    auto draw = [&](u32, u32 code, bool electron, u32 pixel) {
        u32 x = (pixel & ((1u << log_side) - 1)) * CELLS + ((code >> EER_RUN_BITS) % CELLS ^ CELLS / 2);
        u32 y =
            (pixel >> log_side) * CELLS + ((code >> (EER_RUN_BITS + EER_SUBPIXEL_BITS)) % CELLS ^ CELLS / 2);
        u32 row = (y >> coarsen) - top, byte = (row << log_row_bytes) + (x >> coarsen << log_count_bytes);
        if (electron && row < band_rows) atomicAdd((u32*)band + byte / 4, 1u << 8 * (byte % 4));
    };

    clear_shared<EER_RENDER_THREADS>(band);
    for (u32 done = 0; done < grouping; done += EER_RENDER_THREADS) {
        u32 first_stream = blockIdx.y * grouping + done,
            streams = min(grouping - done, u32(EER_RENDER_THREADS));
        u32 chunks = 0;
        if (threadIdx.x < streams) {
            const u32* own = cursors + cursor_starts[first_stream + threadIdx.x];
            u32 count = chunk_counts[first_stream + threadIdx.x];
            u32 first = max(count_below(own, count, (first_pixel + 1) * PIXEL), 1u) - 1;
            chunks = count_below(own, count, end_pixel * PIXEL) - first;
            first_chunks[threadIdx.x] = first;
        }
        Prefix tasks = block_prefix<EER_RENDER_THREADS>(chunks);
        first_tasks[threadIdx.x] = tasks.before;
        __syncthreads();
        for (u32 task = threadIdx.x; task < tasks.total; task += EER_RENDER_THREADS) {
            u32 slot = count_below(first_tasks, streams, task + 1) - 1, stream = first_stream + slot;
            u32 number = first_chunks[slot] + task - first_tasks[slot];
            u32 cursor = cursors[cursor_starts[stream] + number];
            Chunk(data, offsets[stream], lengths[stream], number).walk(cursor, draw);
        }
        __syncthreads();
    }
    u64 first_row = (u64(blockIdx.y) << log_out_side) + top;
    copy_bytes<EER_RENDER_THREADS>(out + (first_row << log_row_bytes), (const u32*)band, 0, band_bytes);
}
