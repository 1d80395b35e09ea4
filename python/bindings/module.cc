#include "python/bindings/gil.h"
#include "python/bindings/numpy.h"
#include "python/bindings/topics.h"

namespace xla::python {

PYBIND11_MODULE(_core, module) {
  ImportNumpy();
  WatchProcess();
  DefineErrors(module);
  DefineDevices(module);
  DefineStreams(module);
  DefineArrays(module);
  DefineDlpack(module);
  DefineBuilder(module);
  DefineExecutables(module);
  DefineCustomCalls(module);
  DefineExport(module);
  DefineJaxPlugin(module);
  DefineInspection(module);
}

}  // namespace xla::python
