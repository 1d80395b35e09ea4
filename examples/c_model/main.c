/* Calls a network that `ferrule export xor.hlo` has compiled. docs/embedding.md gives the commands. */
#include <stdio.h>

#include "xor.h"

int main(void) {
  for (int i = 0; i < 4; ++i) {
    const float inputs[XOR_ARG0_COUNT] = {i / 2, i % 2};
    float probability;
    if (xor_run(inputs, &probability, NULL) != FERRULE_OK) return 1;
    printf("%.0f xor %.0f: %.2f\n", inputs[0], inputs[1], probability);
  }
  return 0;
}
