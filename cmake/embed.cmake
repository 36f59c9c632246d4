# Run as a script: writes OUTPUT, a source file that defines tensorpath::data::NAME as INPUT's text.
file(READ "${INPUT}" text)
file(WRITE "${OUTPUT}" "#include <string_view>
namespace tensorpath::data {
namespace {
constexpr char text[] = R\"embedded(${text})embedded\";
}
extern const std::string_view ${NAME}{text, sizeof text - 1};
}
")
