// The CUDA kernels.
#pragma once

#include "cuda/stream.h"

namespace dcpfast::cuda {
using Launch = const Stream&;
}

#define DCPFAST_BACKEND cuda
#include "api/backend.h"
