package main

var depthWorkloads []*workload
