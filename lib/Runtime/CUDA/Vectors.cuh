// Loads and stores of neighbouring elements, and their conversion to and from f32.
#pragma once

#include "CUDA/Launch.cuh"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace normrt::cuda {

/// How many elements a thread moves at once. Eight int8 codes cost as much arithmetic as eight f16.
NORM_HOST_DEVICE constexpr int vectorSize(NormType type) { return elementBytes(type) == 4 ? 4 : 8; }

/// `Size` elements as they are stored, in whole registers.
template <NormType Type, int Size> struct Pack {
  static constexpr int kElementBits = 8 * elementBytes(Type), kPerWord = 32 / kElementBits;
  static constexpr int kBytes = Size * elementBytes(Type), kWords = (kBytes + 3) / 4;
  static constexpr uint32_t kElementMask = UINT32_MAX >> (32 - kElementBits);
  static constexpr float kCodeBias = (1 << 23) + 128;

  alignas(kWords >= 4 ? 16 : 4 * kWords) uint32_t words[kWords];

  __device__ static Pack load(const void *tensor, int64_t element) {
    const char *address = static_cast<const char *>(tensor) + element * elementBytes(Type);
    if constexpr (kBytes < 4)
      return {{*reinterpret_cast<const Narrow *>(address)}};
    else
      return *reinterpret_cast<const Pack *>(address);
  }

  __device__ void store(void *tensor, int64_t element) const {
    char *address = static_cast<char *>(tensor) + element * elementBytes(Type);
    if constexpr (kBytes < 4)
      *reinterpret_cast<Narrow *>(address) = words[0];
    else
      *reinterpret_cast<Pack *>(address) = *this;
  }

  /// The same where the tensor, of `count` elements, may end inside the vector.
  __device__ static Pack loadWithin(const void *tensor, int64_t element, int64_t count) {
    if (element + Size <= count)
      return load(tensor, element);
    Pack pack{};
#pragma unroll
    for (int index = 0; index < Size; ++index)
      if (element + index < count)
        pack.insertBits(index, Pack<Type, 1>::load(tensor, element + index).words[0]);
    return pack;
  }

  /// Stores the elements in [begin, end), a range that may reach outside the vector.
  __device__ void storeSome(void *tensor, int64_t element, int begin, int end) const {
    if (begin <= 0 && end >= Size)
      return store(tensor, element);
#pragma unroll
    for (int index = 0; index < Size; ++index)
      if (index >= begin && index < end)
        Pack<Type, 1>{{bits(index)}}.store(tensor, element + index);
  }

  __device__ uint32_t bits(int index) const {
    return words[index / kPerWord] >> (index % kPerWord * kElementBits) & kElementMask;
  }

  /// Into an element that is zero.
  __device__ void insertBits(int index, uint32_t value) {
    words[index / kPerWord] |= value << (index % kPerWord * kElementBits);
  }

  /// All ones, but for the elements whose bit is set in `cleared`.
  __device__ static Pack mask(uint32_t cleared) {
    Pack mask{};
#pragma unroll
    for (int index = 0; index < Size; ++index)
      mask.insertBits(index, (cleared >> index & 1) != 0 ? 0 : kElementMask);
    return mask;
  }

  __device__ Pack operator&(const Pack &other) const {
    Pack both;
#pragma unroll
    for (int word = 0; word < kWords; ++word)
      both.words[word] = words[word] & other.words[word];
    return both;
  }

  /// A float type's value. An int8 code comes plus kCodeBias: placing its bits in a float is
  /// several times faster than converting it, and the bias cancels in a difference.
  __device__ float number(int index) const {
    uint32_t word = words[index / kPerWord];
    if constexpr (Type == NORM_I8)
      return __uint_as_float(__byte_perm(word ^ 0x80808080U, 0x4b000000U, 0x7650 + index % 4));
    else if constexpr (Type == NORM_F16)
      return index % 2 == 0 ? __low2float(asHalves(word)) : __high2float(asHalves(word));
    else if constexpr (Type == NORM_BF16)
      return __uint_as_float(index % 2 == 0 ? word << 16 : word & 0xffff0000U);
    else
      return __uint_as_float(word);
  }

  __device__ float value(const Encoding &encoding, int index) const {
    if constexpr (Type == NORM_I8)
      return (number(index) - (kCodeBias + encoding.zeroPoint)) * encoding.scale;
    else
      return number(index);
  }

  /// Rounds to nearest even. For int8 the values are already divided by the scale.
  __device__ static Pack round(const Encoding &encoding, const float (&values)[Size]) {
    auto at = [&](int index) { return values[index < Size ? index : 0]; };
    Pack pack;
    if (Type == NORM_I8 && encoding.zeroPoint == 0 && encoding.highest - encoding.lowest == 255) {
#pragma unroll
      for (int word = 0; word < kWords; ++word)
        pack.words[word] = saturatedPair(at(4 * word), at(4 * word + 1),
                                         saturatedPair(at(4 * word + 2), at(4 * word + 3), 0));
      return pack;
    }
#pragma unroll
    for (int word = 0; word < kWords; ++word) {
      int first = word * kPerWord;
      if constexpr (Type == NORM_I8) {
        auto pair = [&](int index) {
          return __byte_perm(lowByteCode(encoding, at(index)), lowByteCode(encoding, at(index + 1)),
                             0x40);
        };
        pack.words[word] = __byte_perm(pair(first), pair(first + 2), 0x5410);
      } else if constexpr (Type == NORM_F16) {
        pack.words[word] = asWord(__floats2half2_rn(at(first), at(first + 1)));
      } else if constexpr (Type == NORM_BF16) {
        pack.words[word] = asWord(__floats2bfloat162_rn(at(first), at(first + 1)));
      } else {
        pack.words[word] = __float_as_uint(at(first));
      }
    }
    return pack;
  }

  __device__ static Pack encode(const Encoding &encoding, const float (&values)[Size]) {
    float steps[Size];
#pragma unroll
    for (int index = 0; index < Size; ++index)
      steps[index] = Type == NORM_I8 ? values[index] / encoding.scale : values[index];
    return round(encoding, steps);
  }

private:
  using Narrow = std::conditional_t<kBytes == 1, uint8_t, uint16_t>;

  __device__ static __half2 asHalves(uint32_t word) {
    return __halves2half2(__ushort_as_half(word & 0xffff), __ushort_as_half(word >> 16));
  }

  template <class Pair> __device__ static uint32_t asWord(Pair pair) {
    uint32_t word;
    memcpy(&word, static_cast<const void *>(&pair), sizeof word);
    return word;
  }

  /// Two codes below the low half of `upper`. From sm_86 on this is one instruction.
  __device__ static uint32_t saturatedPair(float low, float high, uint32_t upper) {
    uint32_t word;
    asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %3;"
        : "=r"(word)
        : "r"(__float2int_rn(high)), "r"(__float2int_rn(low)), "r"(upper));
    return word;
  }

  /// Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  __device__ static uint32_t lowByteCode(const Encoding &encoding, float steps) {
    float saturated = fminf(fmaxf(steps, encoding.lowest - encoding.zeroPoint),
                            encoding.highest - encoding.zeroPoint);
    return __float_as_uint(saturated + 12582912.F + encoding.zeroPoint);
  }
};

/// Loads `Count` vectors of any type, all before the first is used.
template <int Size, int Count>
__device__ __forceinline__ void loadValues(const Encoding &encoding, const void *tensor,
                                           const int64_t (&elements)[Count],
                                           float (&values)[Count][Size]) {
  withType(encoding.type, [&](auto type) {
#pragma unroll
    for (int vector = 0; vector < Count; ++vector) {
      auto pack = Pack<decltype(type)::value, Size>::load(tensor, elements[vector]);
#pragma unroll
      for (int index = 0; index < Size; ++index)
        values[vector][index] = pack.value(encoding, index);
    }
  });
}

template <int Size>
__device__ __forceinline__ void loadValues(const Encoding &encoding, const void *tensor,
                                           int64_t element, float (&values)[Size]) {
  withType(encoding.type, [&](auto type) {
    auto pack = Pack<decltype(type)::value, Size>::load(tensor, element);
#pragma unroll
    for (int index = 0; index < Size; ++index)
      values[index] = pack.value(encoding, index);
  });
}

__device__ __forceinline__ float loadValue(const Encoding &encoding, const void *tensor,
                                           int64_t element) {
  float value[1];
  loadValues(encoding, tensor, element, value);
  return value[0];
}

/// Elements whose bit is set in `padding` are stored as zero bits.
template <int Size>
__device__ __forceinline__ void storeValues(const Encoding &encoding, void *tensor, int64_t element,
                                            const float (&values)[Size], uint32_t padding = 0) {
  withType(encoding.type, [&](auto type) {
    using Stored = Pack<decltype(type)::value, Size>;
    Stored pack = Stored::encode(encoding, values);
    if (padding != 0)
      pack = pack & Stored::mask(padding);
    pack.store(tensor, element);
  });
}

/// The padding bits of a vector of neighbouring lanes that starts at `channel`.
__device__ __forceinline__ uint32_t paddingFrom(int64_t channel, int64_t channels) {
  return channels - channel >= 8 ? 0 : 0xffU << clampIndex(channels - channel, 0, 8);
}

} // namespace normrt::cuda
