// CUB's selection and histogram, over fewer than 2^31 elements.
// As in CUB, a call with no scratch space only writes the size that it needs.

#include <cub/device/device_histogram.cuh>
#include <cub/device/device_select.cuh>
#include <thrust/iterator/counting_iterator.h>

// Unlike cumat, it neither checks the capacity nor pads.
extern "C" int nonzero(void* scratch, size_t* scratch_bytes, const bool* mask, long long* positions,
                       long long* count, int len, cudaStream_t stream) {
    return cub::DeviceSelect::Flagged(scratch, *scratch_bytes, thrust::counting_iterator<int>(0),
                                      mask, positions, count, len, stream);
}

// The counts have 32 bits, which is faster for CUB than the 64 that cumat writes.
extern "C" int bincount(void* scratch, size_t* scratch_bytes, const long long* keys, int* counts,
                        int len, int bins, cudaStream_t stream) {
    return cub::DeviceHistogram::HistogramEven(scratch, *scratch_bytes, keys, counts, bins + 1, 0ll,
                                               static_cast<long long>(bins), len, stream);
}
