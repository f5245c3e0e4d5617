// TIFF's LZW (TIFF 6.0, section 13). A block decodes one strip in rounds, and a thread one code a round.
//
// Count the codes since the last clear code. The width and bit position of code j follow from j alone.
// If its value is 258 + p, its string is that of code p, its parent, followed by the first byte of the
// string of code p + 1. So a string's length and first byte come from its ancestors, its position from a
// prefix sum, and its bytes from a walk up the ancestors. Counting movies are mostly zeros: strings are
// drawn into a cleared window of shared memory, and the walk skips the ancestors that add a zero.
#include "decoding.cuh"

#ifndef LZW_THREADS
#define LZW_THREADS 256
#endif
#ifndef LZW_WINDOW_BYTES
#define LZW_WINDOW_BYTES 8192
#endif

constexpr u32 CLEAR = 256, END = 257, FIRST_ENTRY = 258;
constexpr u32 TABLE_CODES = 4096 - FIRST_ENTRY + 1;  // No 12-bit code can refer to a later one.
constexpr u32 NO_LINK = 4095;

// A code's string: its length, its last byte, and the nearest ancestor whose last byte is not zero.
struct Node {
    u32 bits;
    __device__ u32 length() const { return bits >> 20; }
    __device__ u32 link() const { return bits >> 8 & 4095; }
    __device__ u8 last() const { return bits; }
};

struct Table {
    uint4 window[LZW_WINDOW_BYTES / 16 + 1];
    Node nodes[TABLE_CODES];
    u8 firsts[TABLE_CODES];
    u16 codes[LZW_THREADS];  // Of the current round, which starts with code number `base`.

    __device__ __forceinline__ u8 last_byte(u32 code) const {
        return code < CLEAR ? code : firsts[code - FIRST_ENTRY + 1];
    }

    // Needs `codes`. Few parents lie in the current round; the others have their node.
    __device__ __forceinline__ u32 measure(u32 code, u32 base, u8& first) const {
        u32 length = 1;
        for (; code >= FIRST_ENTRY + base; length++) code = codes[code - FIRST_ENTRY - base];
        first = code < CLEAR ? code : firsts[code - FIRST_ENTRY];
        return code < CLEAR ? length : length + nodes[code - FIRST_ENTRY].length();
    }

    // Needs `firsts` of the current round as well.
    __device__ __forceinline__ u32 find_link(u32 code, u32 base) const {
        while (code >= FIRST_ENTRY + base) {
            u32 parent_code = codes[code - FIRST_ENTRY - base];
            if (last_byte(parent_code)) break;
            code = parent_code;
        }
        u32 link = code < CLEAR ? NO_LINK : code - FIRST_ENTRY;
        if (link < min(base, TABLE_CODES) && !nodes[link].last()) link = nodes[link].link();
        return link;
    }

    // Needs `nodes` of the current round as well. The string starts at `start` of the window, maybe outside.
    __device__ __forceinline__ void draw(Node node, int start) {
        if (start >= LZW_WINDOW_BYTES || start + int(node.length()) <= 0) return;
        while (true) {
            u32 at = start - 1 + node.length();
            if (at < LZW_WINDOW_BYTES) ((u8*)window)[at] = node.last();
            if (node.link() == NO_LINK) break;
            node = nodes[node.link()];
        }
    }
};

// Codes are 9 bits wide after a clear code, and grow by a bit at numbers 254, 766 and 1790.
__device__ __forceinline__ u32 bits_before(int number) {
    return 9 * number + max(number - 254, 0) + max(number - 766, 0) + max(number - 1790, 0);
}

// One thread's view of the codes, most significant bit first. `request` starts the loads that `code` needs.
struct CodeReader {
    const u32* words;
    u32 end_bit, origin_bit;  // The origin follows the last clear code.
    u32 bit, high, low;

    __device__ __forceinline__ void request(u32 number) {
        bit = origin_bit + bits_before(number);
        const u32* at = words + min(bit, end_bit) / 32;
        high = __ldg(at);
        low = __ldg(at + 1);
    }

    __device__ __forceinline__ u32 code(u32 number) const {
        u32 width = 32 - __clz(min(number + FIRST_ENTRY, 4095u));
        u32 bits = __funnelshift_l(__byte_perm(low, 0, 0x0123), __byte_perm(high, 0, 0x0123), bit);
        return bit + width <= end_bit ? bits >> (32 - width) : END;
    }
};

// The lowest thread that votes. The block has just passed a barrier.
__device__ __forceinline__ u32 first_voter(bool vote) {
    __shared__ u32 lowest;
    if (threadIdx.x == 0) lowest = LZW_THREADS;
    __syncthreads();
    if (vote) atomicMin(&lowest, threadIdx.x);
    __syncthreads();
    return lowest;
}

// The largest block has a multiprocessor to itself; squeezed in twice, it would spill registers.
extern "C" __global__ void __launch_bounds__(LZW_THREADS, LZW_THREADS == 1024)
    decode_lzw(const u8* __restrict__ data, const i64* __restrict__ offsets, const u32* __restrict__ lengths,
               const Geometry* __restrict__ geometry, u8* __restrict__ out, int* __restrict__ status) {
    __shared__ Table table;
    StripRows rows(*geometry, blockIdx.x, out);
    i64 offset = offsets[blockIdx.x];
    u32 first_bit = 8 * (offset & 3);
    CodeReader reader{(const u32*)data + (offset >> 2), first_bit + 8 * lengths[blockIdx.x], first_bit};
    reader.request(0);
    if (reader.code(0) != CLEAR) {
        if (threadIdx.x == 0) status[blockIdx.x] = BAD_HEADER;
        return;
    }
    reader.origin_bit += 9;
    reader.request(threadIdx.x);
    clear_shared<LZW_THREADS>(table.window);

    u32 base = 0, produced = 0, stored = 0, stop_code = CLEAR;
    while (stop_code == CLEAR && produced <= rows.padded_bytes) {
        // The round ends before the first clear code, end code or code without an entry.
        u32 number = base + threadIdx.x, code = reader.code(number), count = LZW_THREADS;
        bool stops = code == CLEAR || code == END || code >= FIRST_ENTRY + number;
        table.codes[threadIdx.x] = code;
        if (__syncthreads_or(stops)) {
            count = first_voter(stops);
            stop_code = table.codes[count];
            reader.origin_bit += bits_before(base + count + 1);
        }
        u32 next_base = count < LZW_THREADS ? 0 : base + LZW_THREADS;
        reader.request(next_base + threadIdx.x);

        u32 length = 0;
        if (threadIdx.x < count) {
            u8 first;
            length = table.measure(code, base, first);
            if (number < TABLE_CODES) table.firsts[number] = first;
        }
        Prefix position = block_prefix<LZW_THREADS>(length);
        Node node{NO_LINK << 8};
        if (length) {
            node.bits = length << 20 | table.find_link(code, base) << 8 | table.last_byte(code);
            if (number < TABLE_CODES) table.nodes[number] = node;
        }
        __syncthreads();

        u32 start = produced + position.before;
        produced += position.total;
        while (true) {
            if (length) table.draw(node, start - stored);
            if (produced - stored <= LZW_WINDOW_BYTES) break;
            __syncthreads();
            rows.store<LZW_THREADS>((const u32*)table.window, stored, LZW_WINDOW_BYTES);
            stored += LZW_WINDOW_BYTES;
            __syncthreads();
            clear_shared<LZW_THREADS>(table.window);
            __syncthreads();
        }
        base = next_base;
    }
    __syncthreads();
    rows.store<LZW_THREADS>((const u32*)table.window, stored, produced - stored);

    // Like libtiff, accept a full strip whose end code is missing or has the wrong width.
    Fault shortfall = stop_code == END ? TOO_SHORT : BAD_CODE;
    bool too_wide = __syncthreads_or(rows.too_wide);
    if (threadIdx.x == 0)
        status[blockIdx.x] = produced > rows.padded_bytes ? TOO_LONG
                             : produced < rows.bytes      ? shortfall
                             : too_wide                   ? TOO_WIDE
                                                          : GOOD;
}
