#include "xla/testing/random_check.h"

#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "xla/emit/make.h"
#include "xla/evaluator/evaluator.h"
#include "xla/ir/printer.h"
#include "xla/passes/rewriter.h"
#include "xla/testing/excerpt.h"
#include "xla/testing/run_module.h"

namespace xla {
namespace {

// Of processor time, so a busy machine does not count. A program takes some hundredths of a second.
constexpr rlim_t kEndlessSeconds = 30;
constexpr int kEndlessEvaluationMicroseconds = 300'000;
constexpr int64_t kMaxShownArgument = 64;
constexpr int kMaxShortPart = 3;

// What `check` says in a child process, or how that died.
std::string InChildProcess(absl::FunctionRef<std::string()> check) {
  int ends[2];
  const pid_t child = pipe(ends) == 0 ? fork() : -1;
  if (child < 0) return absl::StrCat("Cannot start a process: ", std::strerror(errno));
  if (child == 0) {
    const rlimit time{kEndlessSeconds, kEndlessSeconds + 1}, no_core{0, 0};
    setrlimit(RLIMIT_CPU, &time);
    setrlimit(RLIMIT_CORE, &no_core);
    std::string problem;
    try {
      problem = check();
    } catch (const std::exception& error) {  // GoogleTest would catch it, and carry on in this process too.
      problem = absl::StrCat("An exception was thrown: ", error.what());
    }
    _exit(write(ends[1], problem.data(), problem.size()) == problem.size() ? 0 : 1);
  }
  close(ends[1]);
  std::string problem;
  char chunk[4096];
  for (ssize_t count; (count = read(ends[0], chunk, sizeof chunk)) > 0;) problem.append(chunk, count);
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) return absl::StrCat("The process died: ", strsignal(WTERMSIG(status)));
  return status == 0 ? problem : absl::StrCat("The process exited with ", WEXITSTATUS(status));
}

int InstructionCount(const HloModule& module) {
  int count = 0;
  for (const HloComputation* computation : module.computations()) count += computation->size();
  return count;
}

// A copy of `module` in which the users of an instruction take another value. That is its operand number `choice`, or
// for the number after the last, zeros.
std::unique_ptr<HloModule> Bypassed(const HloModule& module, size_t computation_number, int id, int64_t choice) {
  std::unique_ptr<HloModule> copy = module.Clone();
  Rewrite(*copy, *copy->computations()[computation_number], [&](HloInstruction& hlo, Emitter& e) -> HloInstruction* {
    if (hlo.id() != id) return nullptr;
    if (choice == hlo.operand_count()) return MakeSplat(e, Literal(Shape(hlo.type(), {})), hlo.dims());
    return hlo.operand(choice)->shape() == hlo.shape() ? hlo.operand(choice) : nullptr;
  });
  return copy;
}

// Whether only loops, branches and calls use it. Another reducer or comparator might depend on the order of its calls.
bool IsBody(const HloComputation& computation, const HloModule& module) {
  for (const HloComputation* caller : module.computations()) {
    for (const HloInstruction* hlo : caller->instructions()) {
      if (std::ranges::count(hlo->callees(), &computation) == 0) continue;
      if (!hlo->Is(HloOpcode::kWhile) && !hlo->Is(HloOpcode::kConditional) && !hlo->Is(HloOpcode::kCall) &&
          !hlo->Is(HloOpcode::kFusion))
        return false;
    }
  }
  return &computation != module.entry_computation();
}

// Shrinking takes other results and makes inputs of other instructions. Neither changes a value, so the tolerances
// still hold. Last it cuts instructions out of bodies, which does, and so may turn a wrong value into a rounding error.
class Shrinker {
 public:
  Shrinker(const RandomProgram& program, Compiler compiler, const CompileOptions& options)
      : program_(program), entry_(*program.module->entry_computation()), compiler_(compiler), options_(options) {
    for (const HloInstruction* hlo : entry_.instructions()) {
      const std::vector<Literal> operands = hlo->OperandsIn(values_);
      const bool given = hlo->Is(HloOpcode::kParameter);
      values_.push_back(given ? program.arguments[hlo->integer(Attr::kIndex)]
                              : EvaluateInstruction(*hlo, operands).value());
      if (given) inputs_[hlo] = values_.back();
    }
  }

  std::optional<RandomFailure> Run() {
    if (!Fails(program_.results, inputs_)) return std::nullopt;
    ShrinkResults();
    // A crash may need only a value that is no result, and so has no tolerance.
    const std::vector<bool> is_needed = NeededFor(entry_, results_, inputs_);
    for (HloInstruction* hlo : entry_.instructions()) {
      const bool is_inner = hlo->shape().IsArray() && !hlo->operands().empty() && !program_.tolerances.contains(hlo);
      if (is_needed[hlo->id()] && is_inner && Fails({hlo}, inputs_)) break;
    }
    for (int id = entry_.size() - 1; id >= 0; --id) {
      const HloInstruction* hlo = entry_.instructions()[id];
      if (!hlo->shape().IsArray() || hlo->operands().empty() || !NeededFor(entry_, results_, inputs_)[id]) continue;
      KnownValues inputs = inputs_;
      inputs[hlo] = values_[id];
      Fails(results_, inputs);
    }
    ShrinkBodies();
    return failure_;
  }

  std::optional<RandomFailure> RunShortParts() {
    const auto for_each_part = [&](absl::FunctionRef<bool(HloInstruction*, const KnownValues&)> fails) {
      return std::ranges::any_of(entry_.instructions(), [&](HloInstruction* hlo) {
        if (!program_.tolerances.contains(hlo) || inputs_.contains(hlo)) return false;
        KnownValues inputs = inputs_;
        CutBefore(*hlo, 1 + hlo->id() % kMaxShortPart, inputs);
        return fails(hlo, inputs);
      });
    };
    // One process for all is much quicker than one for each.
    const std::string problem = InChildProcess([&] {
      const bool failed = for_each_part([&](HloInstruction* hlo, const KnownValues& inputs) {
        return !Problem(MakeExcerpt(*program_.module, {hlo}, inputs), {hlo}).empty();
      });
      return failed ? "A part fails, but only after the others" : "";
    });
    if (problem.empty()) return std::nullopt;
    failure_ = {problem, ToString(*program_.module), entry_.size()};
    for_each_part([&](HloInstruction* hlo, const KnownValues& inputs) { return Fails({hlo}, inputs); });
    return failure_;
  }

 private:
  void CutBefore(const HloInstruction& hlo, int depth, KnownValues& inputs) const {
    for (const HloInstruction* operand : hlo.operands()) {
      if (depth > 1) {
        CutBefore(*operand, depth - 1, inputs);
      } else if (operand->shape().IsArray() && !operand->operands().empty()) {
        inputs[operand] = values_[operand->id()];
      }
    }
  }

  void ShrinkResults() {
    for (HloInstruction* hlo : entry_.instructions()) {
      if (program_.tolerances.contains(hlo) && Fails({hlo}, inputs_)) return;
    }
    for (int64_t i = std::ssize(results_) - 1; i >= 0 && results_.size() > 1; --i) {
      Instructions fewer = results_;
      fewer.erase(fewer.begin() + i);
      Fails(fewer, inputs_);
    }
  }

  void ShrinkBodies() {
    Excerpt best = MakeExcerpt(*program_.module, results_, inputs_);
    best.module = best.module->Clone();  // So that its copies number their computations alike.
    for (size_t number = best.module->computations().size(); number-- > 0;) {
      if (number >= best.module->computations().size()) continue;
      if (IsBody(*best.module->computations()[number], *best.module)) ShrinkBody(best, number);
    }
  }

  void ShrinkBody(Excerpt& best, size_t number) {
    const size_t computations = best.module->computations().size();
    for (int id = best.module->computations()[number]->size() - 1; id >= 0; --id) {
      const HloComputation& body = *best.module->computations()[number];
      if (id >= body.size() || !body.instructions()[id]->shape().IsArray()) continue;
      const int64_t operands = body.instructions()[id]->operand_count();
      for (int64_t choice = 0; operands > 0 && choice <= operands; ++choice) {
        Excerpt smaller = {Bypassed(*best.module, number, id, choice)->Clone(), best.arguments};
        if (InstructionCount(*smaller.module) >= InstructionCount(*best.module) || !FailsAlike(smaller)) continue;
        best = std::move(smaller);
        if (best.module->computations().size() != computations) return;  // The numbers have changed.
        break;
      }
    }
  }

  bool FailsAlike(const Excerpt& excerpt) {
    std::string problem = InChildProcess([&] {
      // The cut may have made a loop endless, which is no failure.
      std::signal(SIGVTALRM, [](int) { _exit(0); });
      const itimerval soon = {.it_value = {.tv_usec = kEndlessEvaluationMicroseconds}}, never = {};
      setitimer(ITIMER_VIRTUAL, &soon, nullptr);
      const Literal want = Evaluate(*excerpt.module->entry_computation(), excerpt.arguments).value();
      setitimer(ITIMER_VIRTUAL, &never, nullptr);
      return Problem(excerpt, results_, results_.size() == 1 ? std::vector{want} : want.tuple_elements());
    });
    const auto first_word = [](std::string_view text) { return text.substr(0, text.find(' ')); };
    if (first_word(problem) != first_word(failure_.problem)) return false;
    Note(std::move(problem), excerpt);
    return true;
  }

  // Without `wanted`, the results must be as in the whole program.
  std::string Problem(const Excerpt& excerpt, InstructionSpan results, const std::vector<Literal>& wanted = {}) const {
    const absl::StatusOr<Literal> actual = CompileAndRun(compiler_, *excerpt.module, excerpt.arguments, options_);
    if (!actual.ok()) return actual.status().ToString();
    for (size_t i = 0; i < results.size(); ++i) {
      if (!program_.tolerances.contains(results[i])) continue;
      const Literal& want = wanted.empty() ? values_[results[i]->id()] : wanted[i];
      const Literal& got = results.size() == 1 ? *actual : actual->tuple_elements()[i];
      const Tolerance& tolerance = program_.tolerances.at(results[i]);
      const testing::AssertionResult same = tolerance ? Near(want, got, *tolerance) : Equal(want, got);
      if (!same) return absl::StrCat("Result ", i, " is wrong: ", same.message());
    }
    return "";
  }

  // If this part fails, it is the one to shrink from now on.
  bool Fails(Instructions results, KnownValues inputs) {
    const Excerpt excerpt = MakeExcerpt(*program_.module, results, inputs);
    std::string problem = InChildProcess([&] { return Problem(excerpt, results); });
    if (problem.empty()) return false;
    Note(std::move(problem), excerpt);
    results_ = std::move(results);
    inputs_ = std::move(inputs);
    return true;
  }

  void Note(std::string problem, const Excerpt& excerpt) {
    failure_ = {std::move(problem), ToString(*excerpt.module), excerpt.module->entry_computation()->size()};
    for (size_t i = 0; i < excerpt.arguments.size(); ++i) {
      if (excerpt.arguments[i].shape().elements() > kMaxShownArgument) continue;
      absl::StrAppend(&failure_.text, "// Argument ", i, " is ", ToString(excerpt.arguments[i]), "\n");
    }
  }

  const RandomProgram& program_;
  const HloComputation& entry_;
  Compiler compiler_;
  const CompileOptions& options_;
  std::vector<Literal> values_;  // By id.
  Instructions results_;
  KnownValues inputs_;
  RandomFailure failure_;
};

}  // namespace

std::optional<RandomFailure> CheckRandomProgram(const RandomProgram& program, Compiler compiler,
                                                const CompileOptions& options) {
  return Shrinker(program, compiler, options).Run();
}

std::optional<RandomFailure> CheckShortParts(const RandomProgram& program, Compiler compiler,
                                             const CompileOptions& options) {
  return Shrinker(program, compiler, options).RunShortParts();
}

}  // namespace xla
