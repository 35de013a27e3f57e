// Prints a line when it is warm, and computes until it is killed.
function price(value) {
  for (let step = 0; step < 100000; step++) value = (value * value + step) % 1000003;
  return value;
}

function checkout(rounds) {
  let sum = 0;
  for (let round = 0; round < rounds; round++) sum += price(round);
  return sum;
}

function serve() {
  checkout(50);
  require("fs").writeSync(1, "warm\n");
  for (;;) checkout(10);
}

serve();
