// Small copies between the device and pinned host memory, and clearing. On the copy engines they would wait behind the
// movies that other processes are moving.

constexpr int BYTES_PER_THREAD = sizeof(uint4);

// A thread moves 16 bytes. A null source gives zeros.
extern "C" __global__ void copy_or_clear(unsigned char* __restrict__ target, const unsigned char* __restrict__ source,
                                         long long count) {
    long long first = BYTES_PER_THREAD * ((long long)blockIdx.x * blockDim.x + threadIdx.x);
    bool aligned = ((unsigned long long)target | (unsigned long long)source) % BYTES_PER_THREAD == 0;
    if (aligned && first + BYTES_PER_THREAD <= count) {
        *(uint4*)(target + first) = source ? *(const uint4*)(source + first) : make_uint4(0, 0, 0, 0);
        return;
    }
    for (long long i = first; i < first + BYTES_PER_THREAD && i < count; i++) target[i] = source ? source[i] : 0;
}
