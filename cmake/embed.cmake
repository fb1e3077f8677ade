# cmake -DINPUT=file -DNAME=name -DOUTPUT=source -P embed.cmake
# Writes the source, in C and C++ alike, that defines what NAME.kx.h declares.

file(READ "${INPUT}" bytes HEX)
string(REPEAT ".." 32 line)
string(REGEX REPLACE "${line}" "\\0\n" bytes "${bytes}")
string(REGEX REPLACE "[0-9a-f][0-9a-f]" "0x\\0," bytes "${bytes}")
file(WRITE "${OUTPUT}" "#include \"${NAME}.kx.h\"

const unsigned char ${NAME}_bytes[] = {
${bytes}
};
const size_t ${NAME}_size = sizeof ${NAME}_bytes;
")
