package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"github.com/txgate/txgate/configs"
)

func serveCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Long: "Run the gateway. With no config it listens on loopback only (MQTT 1883, HTTP 8080), keeps\n" +
			"its data in ./txgate-data, lets anyone on this machine in, and makes queues on first use.\n\n" +
			"SIGHUP reloads users, rules and certificates. SIGTERM stops it cleanly.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := loadConfig(file)
			if err != nil {
				return err
			}
			return serve(cmd.Context(), config, newLogger(cmd.ErrOrStderr(), config.Log))
		},
	}
	cmd.Flags().StringVarP(&file, "config", "c", "", "the YAML config `FILE`")
	return cmd
}

// loadConfig gives the defaults if no file is named.
func loadConfig(file string) (*configs.Config, error) {
	if file == "" {
		return configs.Default(), nil
	}
	return configs.Load(file)
}

func newLogger(w io.Writer, settings configs.Log) *slog.Logger {
	options := &slog.HandlerOptions{Level: settings.SlogLevel()}
	if settings.Format == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

func serve(ctx context.Context, config *configs.Config, log *slog.Logger) error {
	ctx, stopCatching := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stopCatching()
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stopCatching)
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	collectLazily()
	s, err := startServer(ctx, config, log)
	if err != nil {
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			return nil
		}
		return err
	}
	log.Info("ready", "version", buildVersion(), "mqtt", s.mqttAddresses, "http", s.httpAddress, "store", s.storeName)
	tellSystemd(log, daemon.SdNotifyReady)
	for running := true; running; {
		select {
		case <-hangups:
			if err := s.reload(); err != nil {
				log.Error("the reload failed, so nothing has changed", "error", err)
			} else {
				log.Info("reloaded")
			}
		case <-ctx.Done():
			running = false
		case <-s.gateway.Manager.Stopped():
			running = false
		}
	}
	tellSystemd(log, daemon.SdNotifyStopping)
	if err := s.stop(); err != nil {
		return err
	}
	log.Info("stopped")
	return nil
}

func tellSystemd(log *slog.Logger, state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		log.Warn("systemd could not be notified", "error", err)
	}
}
