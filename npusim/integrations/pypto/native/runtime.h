// Older orchestrations include this name as well.
#pragma once
#include "pto_orchestration_api.h"
