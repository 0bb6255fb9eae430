# What the server and the CLI link. It knows nothing of the engine.
onnxmill_library(worker_handle COLD FOLDERS handle USES onnxmill::messages)

onnxmill_library(jobs COLD FOLDERS . USES onnxmill::passes onnxmill::messages)

onnxmill_library(confinement COLD FOLDERS confinement USES onnxmill::messages ${SECCOMP})
target_include_directories(onnxmill_confinement SYSTEM PUBLIC ${SECCOMP_HEADERS})

onnxmill_program(onnxmill-worker COLD SOURCES program/main.cc
  USES onnxmill::jobs onnxmill::confinement onnxmill::worker_handle)

option(ONNXMILL_MIMALLOC "Use mimalloc in the worker; sanitizers need their own allocator" ON)
if(ONNXMILL_MIMALLOC)
  find_package(mimalloc CONFIG REQUIRED)
  target_sources(onnxmill-worker PRIVATE program/allocator.cc)
  target_link_libraries(onnxmill-worker PRIVATE mimalloc)
endif()
