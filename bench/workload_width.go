package main

var widthWorkloads []*workload
