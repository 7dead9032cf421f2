#pragma once

/* Declares a stand-in for a function, and the function itself. wrap.cmake tells the linker. */
#define WRAP(name) __typeof__(name) __real_##name, __wrap_##name
