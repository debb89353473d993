// CUB's sums of the rows of a dense matrix of fewer than 2^31 elements.
// As in CUB, a call with no scratch space only writes the size that it needs.

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

struct StartOf {
    int cols;

    __host__ __device__ int operator()(int row) const { return row * cols; }
};

extern "C" int sum_rows(void* scratch, size_t* scratch_bytes, const float* src, float* dst,
                        int rows, int cols, cudaStream_t stream) {
    if (rows == 1) {
        return cub::DeviceReduce::Sum(scratch, *scratch_bytes, src, dst, cols, stream);
    }
    const auto starts =
        thrust::make_transform_iterator(thrust::counting_iterator<int>(0), StartOf{cols});
    return cub::DeviceSegmentedReduce::Sum(scratch, *scratch_bytes, src, dst, rows, starts,
                                           starts + 1, stream);
}
