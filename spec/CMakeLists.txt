# The C tests, the benchmark's floor, three preloaded faults, and with Clang the fuzz targets.
if(TRIBUTARY_LUA STREQUAL "jit")
  return()
endif()

pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
file(GLOB tests CONFIGURE_DEPENDS core/*_test.c)
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source} core/harness.c)
  target_link_libraries(${name} PRIVATE tributary PkgConfig::CMOCKA PkgConfig::LUA)
endforeach()
target_link_options(allocation_test PRIVATE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free)

add_executable(bench_floor bench/floor.c)
target_link_libraries(bench_floor PRIVATE PkgConfig::CURL)

foreach(name held_lookup held_sync prompt_peer)
  add_library(${name} MODULE support/${name}.c)
  set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET default)
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
endforeach()

if(CMAKE_C_COMPILER_ID STREQUAL "Clang")
  file(GLOB targets CONFIGURE_DEPENDS fuzz/*.c)
  foreach(source ${targets})
    get_filename_component(name ${source} NAME_WE)
    add_executable(fuzz_${name} ${source})
    target_link_libraries(fuzz_${name} PRIVATE tributary PkgConfig::LUA)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endforeach()
endif()
