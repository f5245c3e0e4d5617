// Zlib streams (RFC 1950 and 1951), in two steps. Huffman decoding is serial, so in read_tokens a thread
// turns one strip into a list of checked tokens. Copying is not, so in expand_tokens a warp turns one list
// into bytes. Both work on a batch of strips that starts at `first_strip`.
#include "huffman.cuh"

#ifndef DEFLATE_THREADS
#define DEFLATE_THREADS 32
#endif
// Holds a whole strip, or else the history and the output of 32 tokens.
#ifndef DEFLATE_WINDOW_BYTES
#define DEFLATE_WINDOW_BYTES 8192
#endif
// A lane copies a match up to this length alone.
#ifndef DEFLATE_SHORT_MATCH
#define DEFLATE_SHORT_MATCH 24
#endif

constexpr u32 HISTORY_BYTES = 32768, ADLER_MODULUS = 65521;
constexpr u32 END_OF_BLOCK = 256, LENGTH_SYMBOLS = 29, DISTANCE_SYMBOLS = 30;

// A token is MATCH | distance << 9 | length, or count << 24 | up to three literal bytes. So a strip of n
// bytes has at most n / 2 + 2 tokens.
constexpr u32 MATCH = 1u << 31, ONE_LITERAL = 1u << 24;

struct Summary {
    u32 tokens, bytes, checksum;
};

// Stores tokens four at a time.
struct TokenWriter {
    uint4* quads;
    uint4 recent;
    u32 count;

    __device__ __forceinline__ void push(u32 token) {
        if (count % 4 == 0) quads[count / 4 - 1] = recent;
        recent = make_uint4(recent.y, recent.z, recent.w, token);
        count++;
    }

    __device__ __forceinline__ void add(u32 token) {
        if ((token | recent.w) < MATCH && recent.w < 3 * ONE_LITERAL)
            recent.w += ONE_LITERAL + ((token & 255) << 8 * (recent.w >> 24));
        else
            push(token);
    }

    __device__ __forceinline__ void finish() {
        while (count % 4) push(0);
        quads[count / 4 - 1] = recent;
    }
};

using LiteralColumns = CodeColumns<u16, 288, DEFLATE_THREADS>;
using DistanceColumns = CodeColumns<u8, 32, DEFLATE_THREADS>;

__constant__ u8 LENGTH_CODE_ORDER[19] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};

// Loops have one exit and faults are kept, not returned, so that a warp's lanes come together again.
struct Inflater {
    BitReader reader;
    TokenWriter writer;
    HuffmanCode<LiteralColumns> literals;
    HuffmanCode<DistanceColumns> distances;
    u32 room, produced;
    Fault fault;

    __device__ __forceinline__ void emit(u32 token, u32 length) {
        produced += length;
        if (!fault && produced > room) fault = TOO_LONG;
        if (!fault) writer.add(token);
    }

    __device__ __forceinline__ void read_stored_block() {
        reader.skip_to_byte();
        u32 count = reader.take(16);
        if ((count ^ reader.take(16)) != 0xffff) fault = BAD_HEADER;
        for (; count && !fault; count--) emit(ONE_LITERAL | reader.take(8), 1);
    }

    // The code for the code lengths borrows the place of the distance code.
    __device__ __forceinline__ void read_code_lengths(u8* lengths, u32 count) {
        u32 listed = reader.take(4) + 4;
        for (u32 i = 0; i < 19; i++) lengths[LENGTH_CODE_ORDER[i]] = reader.take(i < listed ? 3 : 0);
        if (!distances.build(lengths, 19)) fault = BAD_HEADER;
        u32 repeats = 0, value = NO_SYMBOL;
        for (u32 i = 0; i < count && !fault; i++, repeats--) {
            if (!repeats) {
                u32 bits = reader.peek(), used, symbol = distances.decode(bits, used);
                u32 extra = symbol < 16 ? 0 : symbol == 18 ? 7 : symbol == 17 ? 3 : 2;
                repeats = (symbol < 16 ? 1 : symbol == 18 ? 11 : 3) + (bits >> used & ((1u << extra) - 1));
                if (symbol != 16) value = symbol == 17 || symbol == 18 ? 0 : symbol;
                if (value == NO_SYMBOL || i + repeats > count) fault = BAD_HEADER;
                reader.skip(used + extra);
            }
            lengths[i] = value;
        }
    }

    __device__ __forceinline__ void read_codes(bool fixed, u8* lengths) {
        u32 literal_count = 288, distance_count = 32;
        if (fixed) {
            for (u32 i = 0; i < 288 + 32; i++) lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < 288 ? 8 : 5;
        } else {
            literal_count = reader.take(5) + 257;
            distance_count = reader.take(5) + 1;
            read_code_lengths(lengths, literal_count + distance_count);
        }
        if (!fault && !literals.build(lengths, literal_count)) fault = BAD_HEADER;
        if (!fault && !distances.build(lengths + literal_count, distance_count)) fault = BAD_HEADER;
    }

    // Lengths (LOG_GROUP 2) and distances (1) come in groups of symbols, each with one more extra bit.
    template <int LOG_GROUP> __device__ __forceinline__ u32 take_extra(u32 symbol, u32 bits, u32 used) {
        u32 extra = max(symbol >> LOG_GROUP, 1u) - 1;
        reader.skip(used + extra);
        return ((symbol - (extra << LOG_GROUP)) << extra) + (bits >> used & ((1u << extra) - 1));
    }

    __device__ __forceinline__ void read_coded_block() {
        u32 symbol = 0;
        while (symbol != END_OF_BLOCK && !fault) {
            reader.prefetch();
            u32 bits = reader.peek(), used;
            symbol = literals.decode(bits, used);
            u32 length_symbol = symbol - END_OF_BLOCK - 1;
            u32 length = 3 + take_extra<2>(length_symbol < LENGTH_SYMBOLS - 1 ? length_symbol : 0, bits, used);
            u32 token = ONE_LITERAL | symbol;
            if (symbol > END_OF_BLOCK) {
                if (length_symbol == LENGTH_SYMBOLS - 1) length = 258;
                bits = reader.peek();
                u32 distance_symbol = distances.decode(bits, used);
                u32 distance = 1 + take_extra<1>(min(distance_symbol, DISTANCE_SYMBOLS - 1), bits, used);
                if (distance > produced) fault = BAD_DISTANCE;
                if (length_symbol >= LENGTH_SYMBOLS || distance_symbol >= DISTANCE_SYMBOLS) fault = BAD_CODE;
                token = MATCH | distance << 9 | length;
            }
            if (symbol != END_OF_BLOCK) emit(token, symbol < END_OF_BLOCK ? 1 : length);
        }
    }

    // Returns the stream's checksum. `lengths` is room for the code lengths of one block.
    __device__ __forceinline__ u32 read_stream(u8* lengths) {
        u32 method = reader.take(8), flags = reader.take(8);
        if ((method & 0x8f) != 8 || flags & 0x20 || (method << 8 | flags) % 31) fault = BAD_HEADER;
        for (bool last = false; !last && !fault && !reader.overran();) {
            last = reader.take(1);
            u32 type = reader.take(2);
            if (type == 3) {
                fault = BAD_HEADER;
            } else if (type == 0) {
                read_stored_block();
            } else {
                read_codes(type == 1, lengths);
                read_coded_block();
            }
        }
        if (!fault) reader.skip_to_byte();
        u32 checksum = __byte_perm(reader.peek(), 0, 0x0123);
        if (!fault) reader.skip(32);
        if (reader.overran()) fault = TOO_SHORT;
        return checksum;
    }
};

// `tokens` is (strip of the batch, capacity), and the capacity a multiple of 4.
extern "C" __global__ void __launch_bounds__(DEFLATE_THREADS)
    read_tokens(const u8* __restrict__ data, const i64* __restrict__ offsets, const u32* __restrict__ lengths,
                const Geometry* __restrict__ geometry, u8* out, int* __restrict__ status, int first_strip,
                int strip_count, int capacity, u32* __restrict__ tokens, Summary* __restrict__ summaries) {
    __shared__ LiteralColumns literal_columns;
    __shared__ DistanceColumns distance_columns;
    u32 slot = blockIdx.x * DEFLATE_THREADS + threadIdx.x, strip = first_strip + slot;
    if (slot >= strip_count) return;
    const StripRows rows(*geometry, strip, out);
    TokenWriter writer{(uint4*)(tokens + u64(slot) * capacity), make_uint4(0, 0, 0, 0), 1};
    Inflater inflater{BitReader(data, offsets[strip], lengths[strip]), writer, {literal_columns},
                      {distance_columns}, rows.padded_bytes, 0, GOOD};
    u8 code_lengths[288 + 32];
    u32 checksum = inflater.read_stream(code_lengths);
    inflater.writer.finish();
    summaries[slot] = {inflater.writer.count, inflater.produced, checksum};
    status[strip] = !inflater.fault && inflater.produced < rows.bytes ? TOO_SHORT : inflater.fault;
}

// One lane's share of the sums of Adler-32: of the bytes, and of each times its distance from the end.
struct Adler {
    u64 plain, weighted;

    // `remaining` counts from the first of these bytes to the strip's end.
    __device__ __forceinline__ void add(const u32* words, u32 count, u32 remaining) {
        u32 sum = 0, within = 0;
        for (u32 i = 4 * threadIdx.x; i < count; i += 4 * 32) {
            u32 word = words[i / 4] & 0xffffffffu >> 8 * (4 - min(count - i, 4u));
            u32 bytes = __dp4a(word, 0x01010101u, 0u);
            sum += bytes;
            weighted += u64(remaining - i) * bytes;
            within = __dp4a(word, 0x03020100u, within);
        }
        plain += sum;
        weighted = (weighted - within) % ADLER_MODULUS;
    }

    __device__ __forceinline__ u32 checksum(u32 bytes) const {
        u32 low = warp_prefix(plain % ADLER_MODULUS) + 1, high = warp_prefix(weighted) + bytes;
        return __shfl_sync(ALL_LANES, high % ADLER_MODULUS << 16 | low % ADLER_MODULUS, 31);
    }
};

__device__ __forceinline__ void put_bytes(u8* to, u32 word, u32 count) {
#pragma unroll
    for (u32 i = 0; i < 4; i++)
        if (i < count) to[i] = word >> 8 * i;
}

// Each lane has a token, whose bytes go to `to` of the window. All before `settled` is written already.
__device__ __forceinline__ void expand(u32 token, u32 length, u32 to, u32 settled, u8* window) {
    u32 from = to - (token >> 9 & 0xffff);
    bool is_match = token >= MATCH;
    bool alone = is_match && length <= DEFLATE_SHORT_MATCH && from + length + 8 <= settled;
    if (!is_match) put_bytes(window + to, token, length);
    if (alone) {
        const u32* source = (const u32*)window + from / 4;
        u32 low = *source;
#pragma unroll 1
        for (u32 done = 0; done < length; done += 4) {
            u32 high = *++source;
            put_bytes(window + to + done, __funnelshift_r(low, high, 8 * from), length - done);
            low = high;
        }
    }
    // The warp copies together, in order, the matches that are long or may depend on these tokens.
    for (u32 waiting = __ballot_sync(ALL_LANES, is_match && !alone); waiting; waiting &= waiting - 1) {
        int lane = __ffs(waiting) - 1;
        u32 match = __shfl_sync(ALL_LANES, token, lane), distance = match >> 9 & 0xffff;
        u8* target = window + __shfl_sync(ALL_LANES, to, lane);
        const u8* source = target - distance;
        __syncwarp();
#pragma unroll 1
        for (u32 i = threadIdx.x; i < (match & 511); i += 32) target[i] = source[i < distance ? i : i % distance];
    }
    __syncwarp();
}

// A block is one warp.
extern "C" __global__ void __launch_bounds__(32)
    expand_tokens(const Geometry* __restrict__ geometry, u8* __restrict__ out, int* __restrict__ status,
                  int first_strip, int capacity, const u32* __restrict__ tokens,
                  const Summary* __restrict__ summaries) {
    __shared__ uint4 window[DEFLATE_WINDOW_BYTES / 16 + 1];
    u32 strip = first_strip + blockIdx.x;
    if (status[strip]) return;
    const StripRows rows(*geometry, strip, out);
    const Summary summary = summaries[blockIdx.x];
    tokens += u64(blockIdx.x) * capacity;
    auto load = [&](u32 first) { return first + threadIdx.x < summary.tokens ? tokens[first + threadIdx.x] : 0; };
    Adler adler{0, 0};
    u32 stored = 0, filled = 0;
    auto store = [&](u32 count) {
        adler.add((const u32*)window, count, summary.bytes - stored);
        rows.store<32>((const u32*)window, stored, count);
        stored += count;
        filled -= count;
    };

    u32 next = load(0);
    for (u32 first = 0; first < summary.tokens; first += 32) {
        u32 token = next, length = token >= MATCH ? token & 511 : token >> 24;
        next = load(first + 32);
        u32 through = warp_prefix(length), total = __shfl_sync(ALL_LANES, through, 31);
        if (DEFLATE_WINDOW_BYTES > HISTORY_BYTES && filled + total > DEFLATE_WINDOW_BYTES) {
            u32 old_quads = (filled - HISTORY_BYTES) / 16;
            store(16 * old_quads);
            for (u32 start = 0; 16 * start < filled; start += 32) {
                __syncwarp();
                u32 i = start + threadIdx.x;
                if (16 * i < filled) window[i] = window[i + old_quads];
            }
            __syncwarp();
        }
        expand(token, length, filled + through - length, filled, (u8*)window);
        filled += total;
    }
    store(filled);
    if (adler.checksum(summary.bytes) != summary.checksum && threadIdx.x == 0) status[strip] = BAD_CHECKSUM;
}
