include(../wrap.cmake)

add_executable(mayflyd ../../src/core/daemon/main.c options.c)
target_link_libraries(mayflyd core-daemon)
add_executable(mayfly-storage ../../src/services/storage/main.c options.c)
target_link_libraries(mayfly-storage services-storage)

add_executable(vmm-threads vmm.c ../fuzz/kvm.c)
target_link_libraries(vmm-threads jailed-vmm)
wrap_functions(vmm-threads)

set_target_properties(agent cli guest-probe jailed-gateway jailed-importer jailed-keeper lib-curl lib-egress
                      reseed-openssl root-launcher services-broker services-connector services-outbound
                      services-steer
                      PROPERTIES EXCLUDE_FROM_ALL ON)
