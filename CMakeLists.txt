cmake_minimum_required(VERSION 3.25)
project(mayfly VERSION 0.2.0 LANGUAGES C)

option(MAYFLY_UNIT_TESTS "Build the unit tests and the fuzzers, with clang, ASan and UBSan" OFF)
set(MAYFLY_SANITIZERS "" CACHE STRING "Build only the core and the VMM's threads, with these")
option(MAYFLY_TOOLS "Build what the end-to-end tests and the benchmark run" ON)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE MAYFLY_VERSION="${PROJECT_VERSION}")
# Callbacks have fixed signatures, and tables leave their last members zero.
add_compile_options(
    -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wvla -Wwrite-strings -Wstrict-prototypes
    -Wmissing-prototypes -Wno-unused-parameter -Wno-missing-field-initializers
    -fPIE -fstack-protector-strong -fstack-clash-protection -fcf-protection
    -ffunction-sections -fdata-sections
    "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=")
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack,--gc-sections,--as-needed)
if(MAYFLY_UNIT_TESTS)
    set(instruments -fsanitize=address,undefined,fuzzer-no-link -fprofile-instr-generate)
    add_compile_options(${instruments} -O1 -fno-sanitize-recover=all -fcoverage-mapping)
    add_link_options(${instruments})
elseif(MAYFLY_SANITIZERS)
    add_compile_options(-fsanitize=${MAYFLY_SANITIZERS} -O1)
    add_link_options(-fsanitize=${MAYFLY_SANITIZERS})
else()
    # Ubuntu's compiler and its packaging flags define it too.
    add_compile_options("$<$<NOT:$<CONFIG:Debug>>:-U_FORTIFY_SOURCE;-D_FORTIFY_SOURCE=3>")
endif()
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
include_directories(include src .)

find_package(PkgConfig REQUIRED)
foreach(library IN ITEMS gnutls inih jansson libarchive libcares libcrypto libcurl libmicrohttpd
                         libmnl libnftnl libseccomp libssl libsystemd liburing libzstd sqlite3)
    pkg_check_modules(${library} REQUIRED IMPORTED_TARGET ${library})
endforeach()

# Each folder is one static library, from which a program takes only what it calls.
function(add_folder_library name)
    list(TRANSFORM ARGN APPEND /*.c OUTPUT_VARIABLE patterns)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
    list(FILTER sources EXCLUDE REGEX "/(main|seccomp_policy)\\.c$")
    add_library(${name} STATIC ${sources})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS src/lib/*.c)
add_library(base STATIC ${sources})
add_folder_library(core src/core src/lib/config src/lib/fleet)
add_folder_library(storage src/services/storage)
add_folder_library(launcher src/root/launcher)
add_folder_library(jailed src/jailed/common)
add_folder_library(vmm src/jailed/vmm)
add_folder_library(keeper src/jailed/keeper)
add_folder_library(egress src/lib/egress src/services/connector src/services/broker src/jailed/gateway)
add_folder_library(importer src/jailed/importer)
add_folder_library(cli src/cli)
add_folder_library(steer src/services/steer)
add_folder_library(probe src/guest/probe)
add_folder_library(agent guest-agent)

target_link_libraries(core base PkgConfig::gnutls PkgConfig::inih PkgConfig::jansson PkgConfig::libcrypto
                      PkgConfig::libmicrohttpd PkgConfig::libsystemd PkgConfig::sqlite3
                      PkgConfig::libcurl PkgConfig::libseccomp PkgConfig::libzstd m)
target_link_libraries(storage base PkgConfig::jansson PkgConfig::libcrypto PkgConfig::libcurl
                      PkgConfig::libseccomp PkgConfig::libzstd)
target_link_libraries(launcher base PkgConfig::libmnl PkgConfig::libnftnl)
target_link_libraries(egress base ${jansson_STATIC_LIBRARIES} ${libseccomp_STATIC_LIBRARIES}
                      ${libssl_STATIC_LIBRARIES})
target_link_libraries(importer base PkgConfig::jansson PkgConfig::libarchive PkgConfig::libcrypto)
target_link_libraries(steer core)
target_link_libraries(jailed base)
target_link_libraries(probe base)
target_link_libraries(vmm jailed ${liburing_STATIC_LIBRARIES})
target_link_libraries(cli base PkgConfig::jansson PkgConfig::libarchive PkgConfig::libcrypto
                      PkgConfig::libcurl)
list(REMOVE_ITEM libarchive_STATIC_LIBRARIES xml2) # only for xar, which the agent does not read
target_link_libraries(keeper jailed ${jansson_STATIC_LIBRARIES} ${libarchive_STATIC_LIBRARIES})
target_link_libraries(agent base ${jansson_STATIC_LIBRARIES} ${libarchive_STATIC_LIBRARIES})
add_library(reseed-openssl MODULE src/guest/reseed_openssl.c)
set_target_properties(reseed-openssl PROPERTIES PREFIX "")
set_target_properties(reseed-openssl PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra;-Werror"
                      LINK_OPTIONS "-nostdlib;-s;LINKER:-z,noseparate-code,-z,relro,-z,now")
add_dependencies(agent reseed-openssl)
set(reseeder "${PROJECT_BINARY_DIR}/reseed-openssl.so")
file(GLOB drivers CONFIGURE_DEPENDS guest-agent/drivers/*.*)
set_source_files_properties(guest-agent/code/languages.c PROPERTIES
    COMPILE_DEFINITIONS
    "DRIVERS_DIR=\"${PROJECT_SOURCE_DIR}/guest-agent/drivers\";RESEEDER=\"${reseeder}\""
    OBJECT_DEPENDS "${drivers};${reseeder}")

# Debian's own Python is the one that has python3-yaml.
find_program(PYTHON python3 HINTS /usr/bin REQUIRED)
set(openapi "${PROJECT_BINARY_DIR}/openapi.json")
add_custom_command(OUTPUT "${openapi}" DEPENDS docs/openapi.yaml VERBATIM
    COMMAND "${PYTHON}" -I "${PROJECT_SOURCE_DIR}/scripts/artifacts/yaml_to_json.py"
            "${PROJECT_SOURCE_DIR}/docs/openapi.yaml" "${openapi}")
set_source_files_properties(src/core/http/v1/openapi.c PROPERTIES
    COMPILE_DEFINITIONS "OPENAPI_JSON=\"${openapi}\"" OBJECT_DEPENDS "${openapi}")

if(MAYFLY_SANITIZERS)
    add_subdirectory(tests/threads)
    return()
elseif(MAYFLY_UNIT_TESTS)
    enable_testing()
    add_subdirectory(tests/unit)
    add_subdirectory(tests/fuzz)
    # CBMC reads these itself. This is for the linter.
    add_library(proofs OBJECT tests/proofs/chain.c tests/proofs/translation.c)
    return()
endif()

# The build tree has the installed layout, since mayflyd finds its helpers by its own path.
function(add_program name folder main library)
    add_executable(${name} ${main})
    target_link_libraries(${name} ${library})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${folder}")
    if(NOT folder STREQUAL "tools")
        install(TARGETS ${name} DESTINATION ${folder})
    endif()
endfunction()

add_program(mayflyd bin src/core/daemon/main.c core)
add_program(mayfly bin src/cli/main.c cli)
add_program(mayfly-steer libexec/mayfly src/services/steer/main.c steer)
add_program(mayfly-launcher libexec/mayfly src/root/launcher/main.c launcher)
add_program(mayfly-connector libexec/mayfly src/services/connector/main.c "egress;PkgConfig::libcares")
add_program(mayfly-broker libexec/mayfly src/services/broker/main.c "egress;PkgConfig::libcurl")
add_program(mayfly-storage libexec/mayfly src/services/storage/main.c storage)
add_program(mayfly-importer libexec/mayfly src/jailed/importer/main.c importer)
# These run where there is no C library: in an empty root, and in any image.
add_program(mayfly-vmm libexec/mayfly src/jailed/vmm/main.c vmm)
add_program(mayfly-gateway libexec/mayfly src/jailed/gateway/main.c egress)
add_program(mayfly-keeper libexec/mayfly src/jailed/keeper/main.c keeper)
add_program(mayfly-agent libexec/mayfly guest-agent/main.c agent)
add_program(mayfly-probe libexec/mayfly src/guest/probe/main.c probe)
foreach(name IN ITEMS vmm gateway keeper agent probe)
    target_link_options(mayfly-${name} PRIVATE -static-pie)
endforeach()
target_link_options(mayfly-agent PRIVATE -s)
target_link_options(mayfly-probe PRIVATE -s)

add_program(seccomp-policy tools src/jailed/vmm/seccomp_policy.c PkgConfig::libseccomp)
add_custom_command(OUTPUT seccomp_filter.inc DEPENDS seccomp-policy
    COMMAND seccomp-policy > seccomp_filter.inc)
add_library(seccomp-filter INTERFACE seccomp_filter.inc)
target_include_directories(seccomp-filter INTERFACE "${PROJECT_BINARY_DIR}")
target_link_libraries(mayfly-vmm seccomp-filter)

# The agent reaches a guest as its initramfs, so no image holds it.
set(initramfs "${PROJECT_BINARY_DIR}/libexec/mayfly/agent.cpio")
add_custom_command(OUTPUT "${initramfs}" DEPENDS mayfly-agent VERBATIM
    COMMAND install -m 755 $<TARGET_FILE:mayfly-agent> init
    COMMAND touch -d @0 init
    COMMAND echo init | cpio --quiet -o -H newc -R 0:0 --reproducible -O "${initramfs}")
add_custom_target(initramfs ALL DEPENDS "${initramfs}")
install(FILES "${initramfs}" DESTINATION libexec/mayfly)

set(manual "${PROJECT_BINARY_DIR}/mayfly.1")
add_custom_command(OUTPUT "${manual}" DEPENDS mayfly COMMAND mayfly --manual > "${manual}")
add_custom_target(manual ALL DEPENDS "${manual}")
install(FILES "${manual}" DESTINATION share/man/man1)
install(FILES docs/man/mayfly.conf.5 DESTINATION share/man/man5)
install(FILES docs/man/mayflyd.8 DESTINATION share/man/man8)
install(FILES configs/completion/mayfly.bash DESTINATION share/bash-completion/completions RENAME mayfly)
install(FILES configs/completion/_mayfly DESTINATION share/zsh/vendor-completions)
install(FILES configs/completion/mayfly.fish DESTINATION share/fish/vendor_completions.d)
install(DIRECTORY docs/ DESTINATION share/doc/mayfly USE_SOURCE_PERMISSIONS
        PATTERN man EXCLUDE PATTERN redocly.yaml EXCLUDE)
install(FILES CHANGELOG.md DESTINATION share/doc/mayfly)
install(FILES configs/alerts.yml configs/haproxy.cfg DESTINATION share/doc/mayfly/examples)
install(PROGRAMS scripts/installed/end-sandboxes scripts/installed/unpack-images
        DESTINATION libexec/mayfly)
install(FILES configs/mayfly.sysusers DESTINATION lib/sysusers.d RENAME mayfly.conf)
install(CODE "set(configs \"${PROJECT_SOURCE_DIR}/configs\")")
install(SCRIPT scripts/installed/configs.cmake)

if(NOT MAYFLY_TOOLS)
    return()
endif()

# What the end-to-end tests and the benchmark run on the daemon's host.
add_program(inject-system-call tools tests/e2e/tools/inject_system_call.c base)
add_program(search-memory tools tests/e2e/tools/search_memory.c base)
add_program(count-allowed-calls tools tests/e2e/tools/count_allowed_calls.c seccomp-filter)
add_program(at-step tools tests/e2e/tools/at_step.c base)
add_program(probe-jail tools tests/e2e/tools/probe_jail.c base)
add_library(shift-clock MODULE tests/e2e/tools/shift_clock.c)
add_program(unruly-guest tools "tests/e2e/unruly/machine.c;tests/e2e/unruly/rules.c" "")
set_target_properties(unruly-guest PROPERTIES
    COMPILE_OPTIONS "-Wall;-Wextra;-Werror;-ffreestanding;-fno-pie;-mgeneral-regs-only"
    LINK_OPTIONS "-nostdlib;-static;-s;LINKER:-Ttext-segment=0x1000000")
add_library(bench STATIC tests/bench/api.c tests/bench/guest.c tests/bench/meter.c tests/bench/qemu.c)
target_link_libraries(bench cli)
foreach(subject IN ITEMS copies devices program qemu sessions)
    add_program(time-${subject} tools tests/bench/time_${subject}.c bench)
endforeach()
add_program(crowd tools tests/bench/crowd.c bench)
add_program(hollow-host tools "tests/bench/hollow_host.c;tests/bench/meter.c" core)
