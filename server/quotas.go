package server

import (
	"net/netip"
	"sync/atomic"

	"github.com/kontiki-log/kontiki/internal/accessapi"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/quota"
	"github.com/kontiki-log/kontiki/metadata"
)

// enforceQuotas holds clients to the quotas in whatever image is the latest.
func (b *Broker) enforceQuotas() {
	b.network.LimitRequests(quota.New(quota.Options{
		Rules:  func() quota.Rules { return accessapi.QuotaRules(b.image.Load()) },
		Window: config.QuotaWindowSize.Get(b.config), Windows: config.QuotaWindowNum.Get(b.config),
	}))
	sockets := b.network.Reactor()
	if sockets == nil {
		return
	}
	var latest atomic.Pointer[addressRates]
	sockets.SetAddressRate(func(address netip.Addr) (float64, bool) {
		quotas, rates := b.image.Load().ClientQuotas(), latest.Load()
		if rates == nil || rates.from != quotas {
			rates = newAddressRates(quotas)
			latest.Store(rates)
		}
		return rates.of(address)
	})
}

// addressRates is the quotas on new connections. The image has addresses as they were spelled.
type addressRates struct {
	from      metadata.ClientQuotas
	byAddress map[netip.Addr]float64 // The zero address stands for the default.
}

func newAddressRates(quotas metadata.ClientQuotas) *addressRates {
	rates := &addressRates{quotas, map[netip.Addr]float64{}}
	for q := range quotas.All() {
		rate, set := q.Values[accessapi.ConnectionCreationRate]
		if !set {
			continue
		}
		if address, err := netip.ParseAddr(q.Entity.IP.Name); err == nil {
			rates.byAddress[address.Unmap().WithZone("")] = rate
		} else if q.Entity.IP.Default {
			rates.byAddress[netip.Addr{}] = rate
		}
	}
	return rates
}

func (r *addressRates) of(address netip.Addr) (perSecond float64, limited bool) {
	if perSecond, limited = r.byAddress[address.WithZone("")]; !limited {
		perSecond, limited = r.byAddress[netip.Addr{}]
	}
	return perSecond, limited
}
