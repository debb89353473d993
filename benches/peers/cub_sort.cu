// CUB's sorts of each row of a dense matrix, or each bag of a list, of fewer than 2^31 keys.
// Positions come from `columns`, which the caller fills beforehand.

#include <cstdint>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_segmented_radix_sort.cuh>
#include <cub/device/device_segmented_sort.cuh>

extern "C" int sort_int32(void* scratch, size_t* scratch_bytes, const int32_t* keys,
                          int32_t* sorted, int len, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortKeys(scratch, *scratch_bytes, keys, sorted, len, 0, 32, stream);
}

#define ARGSORT(name, Key)                                                                        \
    extern "C" int name(void* scratch, size_t* scratch_bytes, const Key* keys, Key* sorted,       \
                        const int* columns, int* positions, int len, cudaStream_t stream) {       \
        return cub::DeviceRadixSort::SortPairs(scratch, *scratch_bytes, keys, sorted, columns,    \
                                               positions, len, 0, 8 * sizeof(Key), stream);       \
    }

ARGSORT(argsort_int32, int32_t)
ARGSORT(argsort_int64, int64_t)
ARGSORT(argsort_float32, float)

extern "C" int argsort_rows_float32(void* scratch, size_t* scratch_bytes, const float* keys,
                                    float* sorted, const int* columns, int* positions, int len,
                                    int rows, const int* offsets, cudaStream_t stream) {
    return cub::DeviceSegmentedRadixSort::SortPairs(scratch, *scratch_bytes, keys, sorted, columns,
                                                    positions, len, rows, offsets, offsets + 1, 0,
                                                    32, stream);
}

extern "C" int sort_bags_float32(void* scratch, size_t* scratch_bytes, const float* keys,
                                 float* sorted, int len, int bags, const int* offsets,
                                 cudaStream_t stream) {
    return cub::DeviceSegmentedSort::StableSortKeys(scratch, *scratch_bytes, keys, sorted, len, bags,
                                                    offsets, offsets + 1, stream);
}
