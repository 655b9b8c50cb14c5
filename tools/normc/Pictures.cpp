#include "ArrayFiles.h"

#include <stb/stb_image.h>
#include <stb/stb_image_write.h>

#include <cmath>
#include <memory>
#include <stdexcept>

namespace normc {
namespace {

/// Interleaved 8-bit channels.
struct Pixels {
  explicit Pixels(Array given) {
    constexpr int64_t kLongestSide = 65535, kMostValues = 1 << 30;
    Array array = std::move(given).convertedTo({.type = NORM_F32});
    llvm::ArrayRef<int64_t> shape = array.shape();
    if (shape.size() != 4 || shape[0] != 1 || (shape[1] != 1 && shape[1] != 3) ||
        array.bytes.empty() || std::max(shape[2], shape[3]) > kLongestSide ||
        std::ssize(array.floats()) > kMostValues)
      throw std::runtime_error("a picture holds 1x3xHxW or 1x1xHxW values, not " +
                               shapeText(shape) + "; write .npy instead");
    channels = int(shape[1]);
    height = int(shape[2]);
    width = int(shape[3]);
    size_t plane = size_t(height) * width;
    data.resize(plane * channels);
    for (auto [index, value] : llvm::enumerate(array.floats())) {
      if (std::isnan(value))
        throw std::runtime_error(
            "the result holds NaN, which a picture cannot; write .npy instead");
      data[index % plane * channels + index / plane] =
          uint8_t(std::lrint(std::clamp(value, 0.F, 255.F)));
    }
  }

  int channels, height, width;
  std::vector<uint8_t> data;
};

void appendTo(void *stream, void *bytes, int size) {
  static_cast<llvm::raw_ostream *>(stream)->write(static_cast<const char *>(bytes), size);
}

void checkEncoded(int succeeded) {
  if (succeeded == 0)
    throw std::runtime_error("there is not enough memory to encode the picture");
}

} // namespace

Array readPicture(llvm::StringRef bytes) {
  constexpr int kRgba = 4;
  constexpr float kStepsPerLevel = UINT16_MAX / UINT8_MAX;
  int width = 0, height = 0;
  std::unique_ptr<uint16_t[], decltype(&stbi_image_free)> pixels(
      stbi_load_16_from_memory(bytes.bytes_begin(), int(std::min<size_t>(bytes.size(), INT32_MAX)),
                               &width, &height, nullptr, kRgba),
      stbi_image_free);
  if (!pixels)
    throw std::runtime_error(std::string("cannot decode the picture: ") + stbi_failure_reason());
  Array array(NORM_F32, {1, 3, height, width});
  size_t plane = size_t(height) * width;
  for (size_t pixel = 0; pixel < plane; ++pixel) {
    if (pixels[pixel * kRgba + 3] != UINT16_MAX)
      throw std::runtime_error(
          "the picture has transparent pixels, whose colour is ambiguous; flatten it first");
    for (size_t channel = 0; channel < 3; ++channel)
      array.floats()[channel * plane + pixel] =
          float(pixels[pixel * kRgba + channel]) / kStepsPerLevel;
  }
  return array;
}

Array asGrey(Array picture) {
  Array grey(NORM_F32, {1, 1, picture.shape()[2], picture.shape()[3]});
  llvm::ArrayRef<float> values = picture.floats();
  size_t plane = grey.floats().size();
  if (values.drop_front(plane) != values.drop_back(plane))
    throw std::runtime_error("the picture has colour, but the input takes one channel");
  llvm::copy(values.take_front(plane), grey.floats().begin());
  return grey;
}

void writePng(Array array, llvm::raw_ostream &out) {
  Pixels pixels(std::move(array));
  checkEncoded(stbi_write_png_to_func(appendTo, &out, pixels.width, pixels.height, pixels.channels,
                                      pixels.data.data(), 0));
}

void writeJpeg(Array array, llvm::raw_ostream &out) {
  constexpr int kQuality = 95;
  Pixels pixels(std::move(array));
  checkEncoded(stbi_write_jpg_to_func(appendTo, &out, pixels.width, pixels.height, pixels.channels,
                                      pixels.data.data(), kQuality));
}

} // namespace normc
