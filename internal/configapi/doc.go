// Package configapi is what brokers and controllers share of the APIs for
// settings: DescribeConfigs, AlterConfigs, IncrementalAlterConfigs and
// ListConfigResources.
//
// The node that a client asks checks the form of a change and holds it against
// its own file. It changes its log levels and checks its key stores itself; all else is the active
// controller's decision, which applies a Change to the newest image. Each
// resource changes wholly or not at all, whatever becomes of the others.
//
// The package holds no state and starts no goroutine.
package configapi
