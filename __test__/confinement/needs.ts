/** Whether the tests that need `what` can run. Where all of them must, as in CI, its absence is an error. */
export function needs(what: string, isPresent: boolean): boolean {
  if (!isPresent && process.env.IPYTHON_PROVISIONER_TEST_REQUIRE === "1") {
    throw new Error(`These tests need ${what}, and IPYTHON_PROVISIONER_TEST_REQUIRE=1 forbids skipping them`);
  }
  return isPresent;
}
