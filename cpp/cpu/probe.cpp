// The module `_cpu`, which tells the import which build of the core it may load.
#include <Python.h>

#include "level.hpp"

PyMODINIT_FUNC PyInit__cpu() {  // NOLINT(bugprone-reserved-identifier): Python fixes the name
    static PyModuleDef definition{
        PyModuleDef_HEAD_INIT, "_cpu", nullptr, 0, nullptr, nullptr, nullptr, nullptr, nullptr};
    PyObject* module = PyModule_Create(&definition);
    if (module != nullptr && PyModule_AddIntConstant(module, "level", nar::cpu::level()) < 0) {
        Py_CLEAR(module);
    }
    return module;
}
