// CUB's maxima and running sums of bags of single floats, by their keys or by their offsets. No bag is empty.
// As in CUB, a call with no scratch space only writes the size that it needs.

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_reduce.cuh>

struct Larger {
    __host__ __device__ float operator()(float a, float b) const { return a > b ? a : b; }
};

// `found` has room for the count, and then for each bag's key.
extern "C" int max_by_key(void* scratch, size_t* scratch_bytes, const int* keys, const float* src,
                          float* dst, int* found, int len, cudaStream_t stream) {
    return cub::DeviceReduce::ReduceByKey(scratch, *scratch_bytes, keys, found + 1, src, dst, found,
                                          Larger{}, len, stream);
}

extern "C" int scan_by_key(void* scratch, size_t* scratch_bytes, const int* keys, const float* src,
                           float* dst, int*, int len, cudaStream_t stream) {
    return cub::DeviceScan::InclusiveSumByKey(scratch, *scratch_bytes, keys, src, dst, len,
                                              cuda::std::equal_to<>{}, stream);
}

extern "C" int max_by_segment(void* scratch, size_t* scratch_bytes, const int* offsets,
                              const float* src, float* dst, int bags, cudaStream_t stream) {
    return cub::DeviceSegmentedReduce::Max(scratch, *scratch_bytes, src, dst, bags, offsets,
                                           offsets + 1, stream);
}
