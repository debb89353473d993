// CUB's scan and selection with functions of their user's, over fewer than 2^31 elements.
// As in CUB, a call with no scratch space only writes the size that it needs.

#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

// Each pair is the map from h to x * h + y.
struct Compose {
    __host__ __device__ float2 operator()(float2 first, float2 then) const {
        return make_float2(then.x * first.x, then.x * first.y + then.y);
    }
};

extern "C" int compose(void* scratch, size_t* scratch_bytes, const float2* src, float2* dst,
                       int len, cudaStream_t stream) {
    return cub::DeviceScan::InclusiveScan(scratch, *scratch_bytes, src, dst, Compose{}, len, stream);
}

struct IsSmall {
    __host__ __device__ bool operator()(float value) const { return value < 0.5f; }
};

extern "C" int keep(void* scratch, size_t* scratch_bytes, const float* src, float* dst,
                    long long* count, int len, cudaStream_t stream) {
    return cub::DeviceSelect::If(scratch, *scratch_bytes, src, dst, count, len, IsSmall{}, stream);
}
