// One thread reads one zlib stream into a list of tokens, all checked against the size of its strip.
#pragma once
#include "huffman.cuh"

#ifndef DEFLATE_THREADS
#define DEFLATE_THREADS 32
#endif

constexpr u32 END_OF_BLOCK = 256, LENGTH_SYMBOLS = 29, DISTANCE_SYMBOLS = 30;
constexpr u32 HISTORY_BYTES = 32768, LONGEST_MATCH = 258;

// A token is MATCH | distance << 9 | length, or count << 24 | up to three literal bytes. So a strip of n
// bytes has at most n / 2 + 2 tokens.
constexpr u32 MATCH = 1u << 31, ONE_LITERAL = 1u << 24;

__device__ __forceinline__ u32 token_length(u32 token) { return token >= MATCH ? token & 511 : token >> 24; }
__device__ __forceinline__ u32 token_distance(u32 token) { return token >= MATCH ? token >> 9 & 0xffff : 0; }

// Lengths (LOG_GROUP 2) and distances (1) come in groups of symbols, each with one more extra bit.
template <int LOG_GROUP, class Reader>
__device__ __forceinline__ u32 take_extra(Reader& reader, u32 symbol, u32 bits, u32 used) {
    u32 extra = max(symbol >> LOG_GROUP, 1u) - 1;
    reader.skip(used + extra);
    return ((symbol - (extra << LOG_GROUP)) << extra) + (bits >> used & ((1u << extra) - 1));
}

// The next literal or match, or 0 at the end of the block.
template <class Reader, class Literals, class Distances>
__device__ __forceinline__ u32 read_token(Reader& reader, const Literals& literals, const Distances& distances,
                                          Fault& fault) {
    u32 bits = reader.peek(), used, symbol = literals.decode(bits, used);
    u32 length_symbol = symbol - END_OF_BLOCK - 1;
    u32 length = 3 + take_extra<2>(reader, length_symbol < LENGTH_SYMBOLS - 1 ? length_symbol : 0, bits, used);
    u32 token = symbol < END_OF_BLOCK ? ONE_LITERAL | symbol : 0;
    if (symbol > END_OF_BLOCK) {
        if (length_symbol == LENGTH_SYMBOLS - 1) length = LONGEST_MATCH;
        bits = reader.peek();
        u32 distance_symbol = distances.decode(bits, used);
        u32 distance = 1 + take_extra<1>(reader, min(distance_symbol, DISTANCE_SYMBOLS - 1), bits, used);
        if (length_symbol >= LENGTH_SYMBOLS || distance_symbol >= DISTANCE_SYMBOLS) fault = BAD_CODE;
        token = MATCH | distance << 9 | length;
    }
    return token;
}

// Stores tokens four at a time. Those beyond the capacity are counted and dropped.
struct TokenWriter {
    uint4* quads;
    uint4 recent;
    u32 count, capacity;

    __device__ __forceinline__ void push(u32 token) {
        if (count % 4 == 0 && count <= capacity) quads[count / 4 - 1] = recent;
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
        if (count <= capacity) quads[count / 4 - 1] = recent;
    }
};

using LiteralColumns = CodeColumns<u16, 288, 48, DEFLATE_THREADS>;
using DistanceColumns = CodeColumns<u8, 32, 32, DEFLATE_THREADS>;
using CodeLengths = u8 (*)[DEFLATE_THREADS];  // (symbol, thread)

__constant__ u8 LENGTH_CODE_ORDER[19] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};

struct BlockHeader {
    bool is_last, is_stored;
    bool lacks_matches;  // Its code has no symbols for them.
    u32 stored_bytes;
};

// Loops have one exit and faults are kept, not returned, so that a warp's lanes come together again.
struct Inflater {
    BitReader<DEFLATE_THREADS> reader;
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

    __device__ __forceinline__ void read_stored_block(u32 count) {
        for (; count && !fault; count--) {
            if (!reader.stocked()) reader.refill();
            emit(ONE_LITERAL | reader.take(8), 1);
        }
    }

    // The code for the code lengths borrows the place of the distance code.
    __device__ __forceinline__ void read_code_lengths(CodeLengths lengths, u32 count) {
        u32 listed = reader.take(4) + 4;
#pragma unroll 1
        for (u32 i = 0; i < 19; i++) lengths[LENGTH_CODE_ORDER[i]][threadIdx.x] = reader.take(i < listed ? 3 : 0);
        if (!distances.build(lengths, 19)) fault = BAD_HEADER;
        u32 repeats = 0, value = NO_SYMBOL;
        for (u32 i = 0; i < count && !fault; i++, repeats--) {
            if (!repeats) {
                if (!reader.stocked()) reader.refill();
                u32 bits = reader.peek(), used, symbol = distances.decode(bits, used);
                u32 extra = symbol < 16 ? 0 : symbol == 18 ? 7 : symbol == 17 ? 3 : 2;
                repeats = (symbol < 16 ? 1 : symbol == 18 ? 11 : 3) + (bits >> used & ((1u << extra) - 1));
                if (symbol != 16) value = symbol == 17 || symbol == 18 ? 0 : symbol;
                if (value == NO_SYMBOL || i + repeats > count) fault = BAD_HEADER;
                reader.skip(used + extra);
            }
            lengths[i][threadIdx.x] = value;
        }
    }

    // Returns the number of symbols for literals and lengths.
    __device__ __forceinline__ u32 read_codes(bool fixed, CodeLengths lengths) {
        u32 literal_count = 288, distance_count = 32;
        if (fixed) {
#pragma unroll 1
            for (u32 i = 0; i < 288 + 32; i++)
                lengths[i][threadIdx.x] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < 288 ? 8 : 5;
        } else {
            literal_count = reader.take(5) + 257;
            distance_count = reader.take(5) + 1;
            read_code_lengths(lengths, literal_count + distance_count);
        }
        if (!fault && !literals.build(lengths, literal_count)) fault = BAD_HEADER;
        if (!fault && !distances.build(lengths + literal_count, distance_count)) fault = BAD_HEADER;
        return literal_count;
    }

    // Returns false at the end of the block.
    __device__ __forceinline__ bool add_token() {
        u32 token = read_token(reader, literals, distances, fault);
        if (!fault && token_distance(token) > produced) fault = BAD_DISTANCE;
        if (token) emit(token, token_length(token));
        return token;
    }

    // Lanes use up their buffers at about the same time, and refill them together.
    __device__ __forceinline__ void read_coded_block() {
        for (bool more = !fault; more;) {
            reader.refill();
            do more = add_token() & !fault;
            while (more & reader.stocked());
        }
    }

    __device__ __forceinline__ void read_stream_header() {
        reader.refill();
        u32 method = reader.take(8), flags = reader.take(8);
        if ((method & 0x8f) != 8 || flags & 0x20 || (method << 8 | flags) % 31) fault = BAD_HEADER;
    }

    // Reads up to the block's first token or stored byte. `lengths` is room for the code lengths.
    __device__ __forceinline__ BlockHeader read_block_header(CodeLengths lengths) {
        reader.refill();
        bool is_last = reader.take(1);
        u32 type = reader.take(2), stored_bytes = 0, literal_count = 0;
        if (type == 3) {
            fault = BAD_HEADER;
        } else if (type == 0) {
            reader.skip_to_byte();
            stored_bytes = reader.take(16);
            if ((stored_bytes ^ reader.take(16)) != 0xffff) fault = BAD_HEADER;
        } else {
            literal_count = read_codes(type == 1, lengths);
        }
        return {is_last, type == 0, literal_count == END_OF_BLOCK + 1, stored_bytes};
    }

    __device__ __forceinline__ u32 read_checksum() {
        reader.skip_to_byte();
        reader.refill();
        u32 checksum = __byte_perm(reader.peek(), 0, 0x0123);
        if (!fault) reader.skip(32);
        if (reader.overran()) fault = TOO_SHORT;
        return checksum;
    }

    // Returns the stream's checksum.
    __device__ __forceinline__ u32 read_stream(CodeLengths lengths) {
        read_stream_header();
        for (bool is_last = false; !is_last && !fault && !reader.overran();) {
            const BlockHeader header = read_block_header(lengths);
            if (header.is_stored) read_stored_block(header.stored_bytes);
            else read_coded_block();
            is_last = header.is_last;
        }
        return read_checksum();
    }
};
