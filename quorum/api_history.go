package quorum

import (
	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/history"
)

const maxHistoryQueryBytes = 4 << 10

func (r *reign) readHistory(_ *api.Call, q history.Query) (history.Page, error) {
	if err := r.pipeline.Confirm(); err != nil {
		return history.Page{}, err
	}
	return r.machine.Find(q)
}
