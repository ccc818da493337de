package main

import "testing"

func TestSOAPWorkloadsGetBackWhatTheyEnqueued(t *testing.T) {
	bench(t, "-systems=txgate", "-workloads=soap,soap-rm")
}
