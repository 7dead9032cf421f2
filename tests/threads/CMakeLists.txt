include(../wrap.cmake)

add_executable(mayflyd ../../src/core/daemon/main.c options.c)
target_link_libraries(mayflyd core)

add_executable(vmm-threads vmm.c ../fuzz/kvm.c)
target_link_libraries(vmm-threads vmm)
wrap_functions(vmm-threads)

set_target_properties(agent cli egress importer keeper launcher reseed-openssl PROPERTIES EXCLUDE_FROM_ALL ON)
