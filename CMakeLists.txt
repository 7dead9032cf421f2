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
include_directories(include .)

find_package(PkgConfig REQUIRED)
foreach(library IN ITEMS gnutls inih jansson jose libarchive libcares libcrypto libcurl libmicrohttpd
                         libmnl libnftnl libseccomp libssl libsystemd liburing libzstd sqlite3)
    pkg_check_modules(${library} REQUIRED IMPORTED_TARGET ${library})
endforeach()

# A folder of src is one static library, named like core-session for src/core/session. Nothing has
# src on its include path: a library sees its own headers, and those of the libraries that it uses.
# So an include that points the wrong way does not compile. ALONE leaves out the folders within it.
function(add_folder folder)
    cmake_parse_arguments(PARSE_ARGV 1 given ALONE "" USES)
    string(REPLACE / - name ${folder})
    set(glob GLOB_RECURSE)
    if(given_ALONE)
        set(glob GLOB)
    endif()
    file(${glob} sources CONFIGURE_DEPENDS src/${folder}/*.c)
    list(FILTER sources EXCLUDE REGEX "/(main|seccomp_policy)\\.c$")
    add_library(${name} STATIC ${sources})
    target_link_libraries(${name} ${given_USES})

    set(view "${PROJECT_BINARY_DIR}/headers/${name}")
    file(${glob} headers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/src" src/${folder}/*.h)
    file(REMOVE_RECURSE "${view}")
    foreach(header IN LISTS headers)
        cmake_path(GET header PARENT_PATH parent)
        file(MAKE_DIRECTORY "${view}/${parent}")
        file(CREATE_LINK "${PROJECT_SOURCE_DIR}/src/${header}" "${view}/${header}" SYMBOLIC)
    endforeach()
    target_include_directories(${name} PUBLIC "${view}")
    target_compile_options(${name} PUBLIC "-ffile-prefix-map=${view}/=src/")
endfunction()

# A program takes from these only what it calls, and names the outside libraries which that needs.
add_folder(lib ALONE)
# The linker drops a shared library that comes before its first use, so these follow lib.
set(is_static "$<BOOL:$<TARGET_PROPERTY:IS_STATIC>>")
foreach(library IN ITEMS jansson libcrypto libsystemd libzstd)
    target_link_libraries(lib "$<LINK_ONLY:$<$<NOT:${is_static}>:PkgConfig::${library}>>")
endforeach()
add_folder(lib/config USES lib PkgConfig::inih PkgConfig::jansson)
add_folder(lib/egress USES lib ${jansson_STATIC_LIBRARIES} ${libseccomp_STATIC_LIBRARIES}
                           ${libssl_STATIC_LIBRARIES})
add_folder(lib/curl USES lib-egress PkgConfig::libcurl)
add_folder(lib/fleet USES lib-config PkgConfig::libcrypto PkgConfig::libcurl PkgConfig::libsystemd)

add_folder(root/launcher USES lib PkgConfig::libmnl PkgConfig::libnftnl)

# mayflyd, from the bottom up.
add_folder(core/db USES lib PkgConfig::jansson PkgConfig::libcrypto PkgConfig::libsystemd
                        PkgConfig::sqlite3)
add_folder(core/storage USES core-db)
add_folder(core/sandbox USES core-storage)
add_folder(core/tenant USES core-db lib-fleet)
add_folder(core/image USES core-sandbox core-tenant)
add_folder(core/snapshot USES core-image)
add_folder(core/outbound USES core-sandbox core-tenant)
add_folder(core/session USES core-snapshot core-outbound m)
add_folder(core/fleet USES core-session PkgConfig::libzstd)
add_folder(core/usage USES core-fleet)
add_folder(core/events USES core-fleet)
add_folder(core/http/server USES core-usage core-events PkgConfig::gnutls PkgConfig::libmicrohttpd)
add_folder(core/http/proxy USES core-http-server)
add_folder(core/http/v1 USES core-http-proxy)
add_folder(core/http/fleet USES core-http-v1)
add_folder(core/http/e2b USES core-http-fleet)
add_folder(core/http/preview USES core-http-e2b)
add_folder(core/http ALONE USES core-http-preview)
add_folder(core/daemon USES core-http PkgConfig::libseccomp)

add_folder(services/broker USES lib-curl)
add_folder(services/connector USES lib-egress PkgConfig::libcares)
add_folder(services/outbound USES lib-curl PkgConfig::jose)
add_folder(services/preview USES lib-egress)
add_folder(services/steer USES lib-fleet)
add_folder(services/storage USES lib PkgConfig::jansson PkgConfig::libcrypto PkgConfig::libcurl
                                 PkgConfig::libseccomp PkgConfig::libzstd)

list(REMOVE_ITEM libarchive_STATIC_LIBRARIES xml2) # only for xar, which nothing here reads
add_folder(jailed/common USES lib)
add_folder(jailed/gateway USES lib-egress)
add_folder(jailed/importer USES lib PkgConfig::jansson PkgConfig::libarchive PkgConfig::libcrypto)
add_folder(jailed/keeper USES jailed-common ${jansson_STATIC_LIBRARIES} ${libarchive_STATIC_LIBRARIES})
add_folder(jailed/vmm USES jailed-common ${liburing_STATIC_LIBRARIES})

add_folder(cli USES lib-config PkgConfig::jansson PkgConfig::libarchive PkgConfig::libcrypto PkgConfig::libcurl
    PkgConfig::libmicrohttpd PkgConfig::sqlite3)
add_folder(guest/probe USES lib)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS guest-agent/*.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(agent STATIC ${sources})
target_link_libraries(agent lib ${jansson_STATIC_LIBRARIES} ${libarchive_STATIC_LIBRARIES})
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
set(builder "${PROJECT_SOURCE_DIR}/src/core/http/v1/builder.sh")
set_source_files_properties(src/core/http/v1/builder.c PROPERTIES
    COMPILE_DEFINITIONS "BUILDER_SCRIPT=\"${builder}\"" OBJECT_DEPENDS "${builder}")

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
    add_library(proofs OBJECT tests/proofs/chain.c tests/proofs/file_mapping.c tests/proofs/translation.c)
    target_link_libraries(proofs jailed-vmm)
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

add_program(mayflyd bin src/core/daemon/main.c core-daemon)
add_program(mayfly bin src/cli/main.c cli)
add_program(mayfly-steer libexec/mayfly src/services/steer/main.c services-steer)
add_program(mayfly-launcher libexec/mayfly src/root/launcher/main.c root-launcher)
add_program(mayfly-connector libexec/mayfly src/services/connector/main.c services-connector)
add_program(mayfly-broker libexec/mayfly src/services/broker/main.c services-broker)
add_program(mayfly-outbound libexec/mayfly src/services/outbound/main.c services-outbound)
add_program(mayfly-storage libexec/mayfly src/services/storage/main.c services-storage)
add_program(mayfly-importer libexec/mayfly src/jailed/importer/main.c jailed-importer)
# These run where there is no C library: in an empty root, and in any image.
add_program(mayfly-vmm libexec/mayfly src/jailed/vmm/main.c jailed-vmm)
add_program(mayfly-gateway libexec/mayfly src/jailed/gateway/main.c jailed-gateway)
add_program(mayfly-preview libexec/mayfly src/services/preview/main.c services-preview)
add_program(mayfly-keeper libexec/mayfly src/jailed/keeper/main.c jailed-keeper)
add_program(mayfly-agent libexec/mayfly guest-agent/main.c agent)
add_program(mayfly-probe libexec/mayfly src/guest/probe/main.c guest-probe)
foreach(name IN ITEMS vmm gateway preview keeper agent probe)
    target_link_options(mayfly-${name} PRIVATE -static-pie)
    set_target_properties(mayfly-${name} PROPERTIES IS_STATIC ON)
endforeach()
target_link_options(mayfly-agent PRIVATE -s)
target_link_options(mayfly-probe PRIVATE -s)

add_program(seccomp-policy tools src/jailed/vmm/seccomp_policy.c PkgConfig::libseccomp)
target_include_directories(seccomp-policy PRIVATE src) # it is run before the VMM is built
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
install(FILES configs/alerts.yml configs/grafana.json configs/haproxy.cfg
        DESTINATION share/doc/mayfly/examples)
install(PROGRAMS scripts/installed/end-sandboxes scripts/installed/unpack-images
        DESTINATION libexec/mayfly)
install(FILES configs/mayfly.sysusers DESTINATION lib/sysusers.d RENAME mayfly.conf)
install(CODE "set(configs \"${PROJECT_SOURCE_DIR}/configs\")")
install(SCRIPT scripts/installed/configs.cmake)

if(NOT MAYFLY_TOOLS)
    return()
endif()

# What the end-to-end tests and the benchmark run on the daemon's host.
add_program(inject-system-call tools tests/e2e/tools/inject_system_call.c lib)
add_program(search-memory tools tests/e2e/tools/search_memory.c lib)
add_program(count-allowed-calls tools tests/e2e/tools/count_allowed_calls.c "seccomp-filter;lib")
add_program(at-step tools tests/e2e/tools/at_step.c lib)
add_program(probe-jail tools tests/e2e/tools/probe_jail.c lib)
add_library(shift-clock MODULE tests/e2e/tools/shift_clock.c)
add_program(unruly-guest tools "tests/e2e/unruly/machine.c;tests/e2e/unruly/rules.c" "")
target_include_directories(unruly-guest PRIVATE src)
set_target_properties(unruly-guest PROPERTIES
    COMPILE_OPTIONS "-Wall;-Wextra;-Werror;-ffreestanding;-fno-pie;-mgeneral-regs-only"
    LINK_OPTIONS "-nostdlib;-static;-s;LINKER:-Ttext-segment=0x1000000")
add_library(bench STATIC tests/bench/api.c tests/bench/firecracker.c tests/bench/guest.c
                         tests/bench/meter.c tests/bench/qemu.c)
target_link_libraries(bench cli)
foreach(subject IN ITEMS copies devices firecracker program qemu sessions)
    add_program(time-${subject} tools tests/bench/time_${subject}.c bench)
endforeach()
add_program(crowd tools tests/bench/crowd.c bench)
add_program(hollow-host tools "tests/bench/hollow_host.c;tests/bench/meter.c" core-daemon)
