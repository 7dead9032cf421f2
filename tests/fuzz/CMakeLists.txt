include(../wrap.cmake)

function(add_fuzzer name)
    cmake_parse_arguments(PARSE_ARGV 1 given "" MAIN "WITH;LINKS")
    add_executable(fuzz-${name} fuzz_${name}.c support.c ${given_WITH})
    target_link_libraries(fuzz-${name} ${given_LINKS})
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
    wrap_functions(fuzz-${name})
    if(given_MAIN)
        add_library(${name}-main OBJECT ${PROJECT_SOURCE_DIR}/${given_MAIN})
        target_compile_definitions(${name}-main PRIVATE main=program_main)
        target_compile_options(${name}-main PRIVATE -Wno-missing-prototypes)
        target_link_libraries(${name}-main ${given_LINKS})
        target_link_libraries(fuzz-${name} ${name}-main)
    endif()
endfunction()

# These walk bitmaps, and tracing each comparison would take most of a fuzzer's time.
set_source_files_properties(../../src/jailed/vmm/dirty_bitmap.c ../../src/jailed/vmm/memory_slots.c DIRECTORY ../..
                            PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)

# For the linter.
add_library(threads OBJECT ../threads/options.c ../threads/vmm.c)
target_link_libraries(threads jailed-vmm)

add_fuzzer(devices WITH guest.c kvm.c machine.c LINKS jailed-vmm)
add_fuzzer(restore WITH guest.c kvm.c machine.c LINKS jailed-vmm)
add_fuzzer(store LINKS core-daemon services-storage)
add_fuzzer(image LINKS jailed-importer core-daemon)
set(whole_core core.c core_loop.c core_peers.c stepper.c)
add_fuzzer(core MAIN src/core/daemon/main.c WITH ${whole_core} LINKS core-daemon services-storage)
add_fuzzer(fleet MAIN src/core/daemon/main.c WITH ${whole_core} etcd.c fleet_peers.c
           LINKS core-daemon services-storage)
add_fuzzer(launcher MAIN src/root/launcher/main.c WITH stepper.c LINKS root-launcher)
add_fuzzer(connector MAIN src/services/connector/main.c WITH stepper.c LINKS services-connector)
add_fuzzer(broker LINKS services-broker)
add_fuzzer(preview MAIN src/services/preview/main.c WITH stepper.c LINKS services-preview)
add_fuzzer(gateway MAIN src/jailed/gateway/main.c WITH stepper.c LINKS jailed-gateway)
