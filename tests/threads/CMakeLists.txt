add_executable(mayflyd ../../src/daemon/main.c options.c)
target_link_libraries(mayflyd core)

add_executable(vmm-threads vmm.c ../fuzz/kvm.c)
target_link_libraries(vmm-threads vmm)
target_link_options(vmm-threads PRIVATE LINKER:--wrap=ioctl)

set_target_properties(agent cli egress importer keeper launcher reseed-openssl PROPERTIES EXCLUDE_FROM_ALL ON)
