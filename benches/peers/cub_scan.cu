// CUB's inclusive sums and maxima along the rows of a dense matrix of fewer than 2^31 elements.
// As in CUB, a call with no scratch space only writes the size that it needs.

#include <cub/device/device_scan.cuh>
#include <cuda/std/functional>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

// Keys are computed, so they cost no memory traffic, and by a multiplication, not a division.
struct RowOf {
    unsigned factor;
    unsigned shift;

    __host__ __device__ unsigned operator()(unsigned index) const {
        return static_cast<unsigned long long>(index) * factor >> shift;
    }
};

static RowOf row_of(unsigned cols) {
    unsigned bits = 0;
    while ((1ull << bits) < cols) {
        ++bits;
    }
    const unsigned shift = 31 + bits;
    return {static_cast<unsigned>(((1ull << shift) + cols - 1) / cols), shift};
}

extern "C" int scan_flat(void* scratch, size_t* scratch_bytes, const float* src, float* dst,
                         unsigned rows, unsigned cols, cudaStream_t stream) {
    cudaError_t status = cudaSuccess;
    for (size_t row = 0; row < rows && status == cudaSuccess; ++row) {
        status = cub::DeviceScan::InclusiveSum(scratch, *scratch_bytes, src + row * cols,
                                               dst + row * cols, static_cast<int>(cols), stream);
    }
    return status;
}

struct Larger {
    __host__ __device__ float operator()(float left, float right) const { return fmaxf(left, right); }
};

extern "C" int max_flat(void* scratch, size_t* scratch_bytes, const float* src, float* dst,
                        unsigned len, cudaStream_t stream) {
    return cub::DeviceScan::InclusiveScan(scratch, *scratch_bytes, src, dst, Larger{},
                                          static_cast<int>(len), stream);
}

extern "C" int scan_by_key(void* scratch, size_t* scratch_bytes, const float* src, float* dst,
                           unsigned rows, unsigned cols, cudaStream_t stream) {
    const auto keys =
        thrust::make_transform_iterator(thrust::counting_iterator<unsigned>(0), row_of(cols));
    return cub::DeviceScan::InclusiveSumByKey(scratch, *scratch_bytes, keys, src, dst, rows * cols,
                                              cuda::std::equal_to<>{}, stream);
}
