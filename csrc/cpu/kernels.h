// This instruction set's kernels.
#pragma once

#include "cpu/parallel.h"

#define DCPFAST_BACKEND DCPFAST_ISA
#include "api/backend.h"
