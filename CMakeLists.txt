cmake_minimum_required(VERSION 3.18)

file(STRINGS core/support/version.h version_line REGEX "define TRB_VERSION \"")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(tributary VERSION ${version} LANGUAGES C CXX)

include(GNUInstallDirs)

set(TRIBUTARY_LUA "5.4" CACHE STRING "The Lua to build for: 5.4 or jit")
set(LUA_INCLUDE_DIR "" CACHE PATH "Where lua.h is; pkg-config finds it when this is empty")
set(TRIBUTARY_ROCK_BIN_DIR "" CACHE PATH "Where LuaRocks wants the command; the rockspec sets it")
option(TRIBUTARY_STATIC "Also install libtributary.a and its header, for embedding" ON)
option(TRIBUTARY_COMMAND "Also install the tributary command" ON)
option(TRIBUTARY_SPECS "Build the C tests and tools in spec/, with warnings as errors" OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

if(TRIBUTARY_LUA STREQUAL "jit")
  set(lua_abi 5.1)
  set(lua_packages luajit)
  set(lua_program luajit)
else()
  set(lua_abi 5.4)
  set(lua_packages lua5.4 lua-5.4 lua54 lua>=5.4)
  set(lua_program lua5.4)
endif()
set(TRIBUTARY_LUA_DIR "share/lua/${lua_abi}" CACHE STRING "Where the Lua modules are installed")
set(TRIBUTARY_MODULE_DIR "lib/lua/${lua_abi}" CACHE STRING "Where the C modules are installed")

find_package(PkgConfig REQUIRED)
# 7.80 has the hook that stops libcurl from resending a request by itself.
pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl>=7.80)
pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libssl>=3 libcrypto>=3)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd>=1.4)
find_package(Threads REQUIRED)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3>=3.35)
if(NOT LUA_INCLUDE_DIR)
  pkg_search_module(LUA REQUIRED IMPORTED_TARGET ${lua_packages})
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_definitions(_POSIX_C_SOURCE=200809L _DEFAULT_SOURCE _DARWIN_C_SOURCE)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion
                    $<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes> $<$<PLATFORM_ID:Linux>:-fno-plt>
                    $<$<BOOL:${TRIBUTARY_SPECS}>:-Werror>)

# One archive holds everything. A module takes from it only what its entry point reaches, so a host
# that uses only Cosmos never loads SQLite.
file(GLOB sources CONFIGURE_DEPENDS core/*/*.c core/*/*.cpp)
add_library(tributary STATIC ${sources})
target_include_directories(tributary PUBLIC core)
target_include_directories(tributary SYSTEM PUBLIC ${LUA_INCLUDE_DIR} ${LUA_INCLUDE_DIRS})
target_link_libraries(tributary PUBLIC PkgConfig::CURL PkgConfig::CRYPTO PkgConfig::SQLITE
                                       PkgConfig::ZSTD Threads::Threads m)

function(add_lua_module target entry_source folder)
  add_library(${target} MODULE ${entry_source})
  target_link_libraries(${target} PRIVATE tributary)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME core
                                             LIBRARY_OUTPUT_DIRECTORY ${folder})
  if(APPLE)
    target_link_options(${target} PRIVATE -undefined dynamic_lookup -dead_strip_dylibs)
  else()
    # libcurl's resolver threads and OpenSSL's exit handler can outlive a closed Lua state.
    target_link_options(${target} PRIVATE LINKER:--as-needed LINKER:-z,nodelete)
  endif()
  install(TARGETS ${target} LIBRARY DESTINATION ${TRIBUTARY_MODULE_DIR}/${folder})
endfunction()

add_lua_module(core_module core/binding/module.c tributary)
add_lua_module(sqlite_module core/binding/sqlite.c tributary/sqlite)
install(DIRECTORY lua/tributary DESTINATION ${TRIBUTARY_LUA_DIR})

if(TRIBUTARY_STATIC)
  file(RELATIVE_PATH include_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
       ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(core/tributary.pc.in tributary.pc @ONLY)
  install(TARGETS tributary)
  install(FILES core/tributary.h TYPE INCLUDE)
  install(FILES ${PROJECT_BINARY_DIR}/tributary.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()

if(TRIBUTARY_COMMAND)
  file(READ lua/bin/tributary command)
  string(REPLACE "lua5.4" ${lua_program} command "${command}")
  set(command_dir ${CMAKE_INSTALL_BINDIR})
  if(TRIBUTARY_ROCK_BIN_DIR)
    set(command_dir ${TRIBUTARY_ROCK_BIN_DIR})
    file(STRINGS ${LUA_INCLUDE_DIR}/lua.h is_for_luajit REGEX "LUA_VERSION_NUM[ \t]+501")
    if(is_for_luajit)
      file(READ rockspec/luajit_command.in opening)
      string(REGEX REPLACE "^#![^\n]*\n" "" command "${command}")
      string(PREPEND command "${opening}")
    endif()
  endif()
  file(WRITE ${PROJECT_BINARY_DIR}/bin/tributary "${command}")
  install(PROGRAMS ${PROJECT_BINARY_DIR}/bin/tributary DESTINATION ${command_dir})
endif()

if(TRIBUTARY_SPECS)
  add_subdirectory(spec)
endif()
