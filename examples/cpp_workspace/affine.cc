// Builds a program and compiles another from text, runs both, and checks their results.
#include <cstdio>
#include <string_view>

#include "xla/base/status.h"
#include "xla/builder/literal_util.h"
#include "xla/builder/xla_builder.h"
#include "xla/client/local_client.h"

namespace {

absl::StatusOr<xla::XlaComputation> BuildAffine() {
  xla::XlaBuilder builder("affine");
  xla::XlaOp x = xla::Parameter(&builder, 0, xla::ShapeUtil::MakeShape(xla::F32, {1, 2}), "x");
  xla::XlaOp product = xla::Dot(x, xla::ConstantR2<float>(&builder, {{1, 2}, {3, 4}}));
  xla::Add(product, xla::ConstantR1<float>(&builder, {5, 6}), /*broadcast_dimensions=*/{1});
  absl::StatusOr<xla::XlaComputation> computation = builder.Build();
  return computation;
}

absl::StatusOr<xla::Literal> RunBuilt(const xla::XlaComputation& computation, const xla::Literal& literal) {
  ASSIGN_OR_RETURN(xla::LocalClient * client, xla::ClientLibrary::GetOrCreateLocalClient());
  ASSIGN_OR_RETURN(auto executables, client->Compile(computation, {&literal.shape()}));
  ASSIGN_OR_RETURN(xla::ScopedShapedBuffer x, client->LiteralToShapedBuffer(literal, /*device_ordinal=*/0));
  ASSIGN_OR_RETURN(xla::ScopedShapedBuffer y, executables[0]->Run({&x}));
  return client->ShapedBufferToLiteral(y);
}

absl::StatusOr<xla::Literal> RunText(std::string_view text, const xla::Literal& literal) {
  ASSIGN_OR_RETURN(xla::LocalClient * client, xla::ClientLibrary::GetOrCreateLocalClient());
  ASSIGN_OR_RETURN(auto executable, client->Compile(text));
  ASSIGN_OR_RETURN(xla::ScopedShapedBuffer x, client->LiteralToShapedBuffer(literal, /*device_ordinal=*/0));
  ASSIGN_OR_RETURN(xla::ScopedShapedBuffer y, executable->Run({&x, &x}));
  ASSIGN_OR_RETURN(xla::Literal result, client->ShapedBufferToLiteral(y));
  return result;
}

constexpr std::string_view kAdd = R"(
HloModule add
ENTRY main {
  x = f32[1,2] parameter(0)
  y = f32[1,2] parameter(1)
  ROOT sum = f32[1,2] add(x, y)
})";

absl::Status Run() {
  ASSIGN_OR_RETURN(const xla::XlaComputation affine, BuildAffine());
  ASSIGN_OR_RETURN(const xla::Literal once, RunBuilt(affine, xla::LiteralUtil::CreateR2<float>({{1, 10}})));
  ASSIGN_OR_RETURN(const xla::Literal twice, RunText(kAdd, once));
  const absl::Span<const float> values = twice.data<float>();
  std::printf("%g %g\n", values[0], values[1]);
  return values[0] == 72 && values[1] == 96 ? absl::OkStatus() : absl::InternalError("expected 72 96");
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
