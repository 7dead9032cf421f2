include(../wrap.cmake)
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

add_library(unit-support STATIC support.c driver.c)
target_link_libraries(unit-support core-daemon services-storage services-connector jailed-gateway
                      jailed-importer jailed-vmm agent cli PkgConfig::cmocka)
target_compile_definitions(unit-support PUBLIC CONFIGS_DIR="${PROJECT_SOURCE_DIR}/configs")

file(GLOB tests CONFIGURE_DEPENDS test_*.c soak_*.c)
foreach(source IN LISTS tests)
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_link_libraries(${name} unit-support)
    wrap_functions(${name})
    if(name MATCHES "^test_") # scripts/soak runs the others
        add_test(NAME ${name} COMMAND ${name})
    endif()
endforeach()
