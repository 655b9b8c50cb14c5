// Arrays as .npy files and as pictures. Errors name the cause, and the caller adds the file.
#pragma once

#include "Array.h"
#include "llvm/Support/raw_ostream.h"

namespace normc {

/// Any real or integer type, byte order and axis order, as linear f32.
Array readNpy(llvm::StringRef bytes);
/// bf16, which NumPy lacks, is written as f32.
void writeNpy(Array array, llvm::raw_ostream &out);

/// As 1x3xHxW RGB in 0..255.
Array readPicture(llvm::StringRef bytes);
/// A picture that was read, as 1x1xHxW. Refuses one with colour.
Array asGrey(Array picture);
void writePng(Array array, llvm::raw_ostream &out);
void writeJpeg(Array array, llvm::raw_ostream &out);

} // namespace normc
