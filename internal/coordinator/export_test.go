package coordinator

const (
	ReloadPause     = reloadPause
	FailedLoadPause = failedLoadPause
)
