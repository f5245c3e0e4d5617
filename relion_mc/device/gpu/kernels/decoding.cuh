// What the decoders share: their faults, prefix sums, and the way from a strip's bytes to a frame's rows.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

constexpr u32 ALL_LANES = 0xffffffffu;

// The last two are no damage: a Deflate strip needs more scratch than it was given, or a 16-bit sample that was to be
// narrowed does not fit a byte.
enum Fault { GOOD, TOO_SHORT, TOO_LONG, BAD_HEADER, BAD_CODE, BAD_DISTANCE, BAD_CHECKSUM, TOO_MANY_TOKENS, TOO_WIDE };

// The sum of `value` over this lane and those before it, right for the first LANES lanes.
template <int LANES = 32> __device__ __forceinline__ u32 warp_prefix(u32 value) {
#pragma unroll
    for (int step = 1; step < LANES; step *= 2) {
        u32 other = __shfl_up_sync(ALL_LANES, value, step);
        if (threadIdx.x % 32 >= step) value += other;
    }
    return value;
}

struct Prefix {
    u32 before, total;
};

// Sums `value` over the earlier threads and over the block. Holds one barrier; two calls need another
// between.
template <int THREADS> __device__ __forceinline__ Prefix block_prefix(u32 value) {
    constexpr int WARPS = THREADS / 32;
    __shared__ u32 warp_sums[WARPS];
    u32 within = warp_prefix(value);
    if (threadIdx.x % 32 == 31) warp_sums[threadIdx.x / 32] = within;
    __syncthreads();
    u32 sum = warp_sums[threadIdx.x % 32 % WARPS];
    u32 through = warp_prefix<WARPS>(sum);
    return {__shfl_sync(ALL_LANES, through - sum, threadIdx.x / 32) + within - value,
            __shfl_sync(ALL_LANES, through, WARPS - 1)};
}

// The block copies `count` bytes, from byte `from` of `words`, in aligned words. It may read one word more.
template <int THREADS>
__device__ __forceinline__ void copy_bytes(u8* to, const u32* words, u32 from, u32 count) {
    u32 head = min(count, u32(-u64(to) & 3));
    u32 body = (count - head) / 4;
    if (threadIdx.x < count - 4 * body) {
        u32 edge = threadIdx.x < head ? threadIdx.x : threadIdx.x + 4 * body;
        to[edge] = ((const u8*)words)[from + edge];
    }
    u32* aligned = (u32*)(to + head);
    const u32* source = words + (from + head) / 4;
#pragma unroll 4
    for (u32 i = threadIdx.x; i < body; i += THREADS)
        aligned[i] = __funnelshift_r(source[i], source[i + 1], 8 * (from + head));
}

// The same for the low bytes of `count` little-endian 16-bit samples. Tells whether this thread met a high byte.
template <int THREADS>
__device__ __forceinline__ bool copy_low_bytes(u8* to, const u32* words, u32 from, u32 count) {
    u32 head = min(count, u32(-u64(to) & 3));
    u32 body = (count - head) / 4, high_bytes = 0;
    if (threadIdx.x < count - 4 * body) {
        u32 edge = threadIdx.x < head ? threadIdx.x : threadIdx.x + 4 * body;
        to[edge] = ((const u8*)words)[from + 2 * edge];
        high_bytes = ((const u8*)words)[from + 2 * edge + 1];
    }
    u32* aligned = (u32*)(to + head);
    const u32* source = words + (from + 2 * head) / 4;
#pragma unroll 4
    for (u32 i = threadIdx.x; i < body; i += THREADS) {
        u32 first = __funnelshift_r(source[2 * i], source[2 * i + 1], 8 * (from + 2 * head));
        u32 second = __funnelshift_r(source[2 * i + 1], source[2 * i + 2], 8 * (from + 2 * head));
        aligned[i] = __byte_perm(first, second, 0x6420);
        high_bytes |= (first | second) & 0xff00ff00;
    }
    return high_bytes;
}

template <int THREADS, int QUADS> __device__ __forceinline__ void clear_shared(uint4 (&quads)[QUADS]) {
    for (int i = threadIdx.x; i < QUADS; i += THREADS) quads[i] = make_uint4(0, 0, 0, 0);
}

// A stored row has `row_bytes`. It goes to the end of its decoded row of `pitch_bytes`, which is longer
// for 4-bit and float16 samples, so that unpack_rows can widen it in place. A decoded row that is shorter
// takes the low bytes of 16-bit samples.
struct Geometry {
    u32 height, rows_per_strip, strips_per_frame, row_bytes, pitch_bytes, flip_rows;
};

// The rows of the output that one strip fills.
struct StripRows {
    u8* first;
    int step;
    u32 row_bytes, bytes;
    u32 padded_bytes;  // Some writers fill a frame's last strip up to the size of the others.
    bool narrows;
    bool too_wide = false;  // By what this thread has stored.

    __device__ __forceinline__ StripRows(const Geometry& g, u32 strip, u8* out) {
        u32 frame = strip / g.strips_per_frame;
        u32 row = strip % g.strips_per_frame * g.rows_per_strip;
        u64 line = u64(frame) * g.height + (g.flip_rows ? g.height - 1 - row : row);
        narrows = g.pitch_bytes < g.row_bytes;
        first = out + (line + 1) * g.pitch_bytes - min(g.row_bytes, g.pitch_bytes);
        step = g.flip_rows ? -int(g.pitch_bytes) : int(g.pitch_bytes);
        row_bytes = g.row_bytes;
        bytes = min(g.rows_per_strip, g.height - row) * g.row_bytes;
        padded_bytes = g.rows_per_strip * g.row_bytes;
    }

    // The block stores `count` stored bytes, from byte `from` of `words`, at byte `column` of one row.
    template <int THREADS>
    __device__ __forceinline__ void store_in_row(u32 row, u32 column, const u32* words, u32 from, u32 count) {
        u8* start = first + i64(row) * step;
        if (narrows) too_wide |= copy_low_bytes<THREADS>(start + column / 2, words, from, count / 2);
        else copy_bytes<THREADS>(start + column, words, from, count);
    }

    // The block stores `count` bytes of `words` at `position` of the strip, and drops any beyond its end.
    template <int THREADS>
    __device__ __forceinline__ void store(const u32* words, u32 position, u32 count) {
        count = min(count, bytes - min(position, bytes));
        u32 row = position / row_bytes, column = position % row_bytes;
        for (u32 done = 0; done < count; row++, column = 0) {
            u32 piece = min(count - done, row_bytes - column);
            store_in_row<THREADS>(row, column, words, done, piece);
            done += piece;
        }
    }
};
