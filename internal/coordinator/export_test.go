package coordinator

const (
	ReloadPause     = reloadPause
	RepairPause     = repairPause
	FailedLoadPause = failedLoadPause
)
